"""Joining estimates, references and hypotheses into one observation per utterance."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from roomear.asr.scoring import count_word_errors
from roomear.asr.transcripts import (
    HYPOTHESIS_FIELDS,
    REFERENCE_FIELDS,
    normalize_words,
    read_transcripts,
)
from roomear.asr.wer_model import Observations
from roomear.corpus.results import get_float_column
from roomear.errors import RoomearError
from roomear.io.filesystem import PathLike
from roomear.io.urls import redact_url

RESULT_COLUMNS = ("file", "id", "channel", "c50_db", "snr_db", "speech_s", "model")


@dataclass(frozen=True)
class SkippedCounts:
    """How many references are left out, by cause."""

    without_row: int
    without_hypothesis: int
    without_words: int
    without_estimate: int


def _list_path_keys(path: str) -> Iterator[str]:
    """Yield the keys that may denote the file `path`, the most specific first."""
    yield os.path.normpath(path)
    yield (name := path.replace("\\", "/").rpartition("/")[2])
    yield os.path.splitext(name)[0]


class _UtteranceIndex:
    """Finds the utterances of a result table, each of which is a pair of file and id."""

    def __init__(self, results: pa.Table) -> None:
        names = zip(
            results["file"].fill_null("").to_pylist(), results["id"].to_pylist(), strict=True
        )
        indices: dict[tuple[str, str | None], int] = {}
        self.row_utterances = np.array([indices.setdefault(x, len(indices)) for x in names], int)
        self.names = list(indices)
        self._by_id = defaultdict[str, list[int]](list)
        self._by_path = defaultdict[str, list[int]](list)
        for (file, utterance_id), index in indices.items():
            if utterance_id:
                self._by_id[utterance_id].append(index)
            for key in dict.fromkeys(_list_path_keys(file)):
                self._by_path[key].append(index)

    def find_utterances(self, key: str) -> Sequence[int]:
        """Return the utterances with the id `key`, or else with that path, file name or stem."""
        if key in self._by_id:
            return self._by_id[key]
        path, name, _ = _list_path_keys(key)
        if path in self._by_path or name == key:
            return self._by_path.get(path, [])
        # A path that counts from another directory: one must be a suffix of the other.
        path = f"{os.sep}{path.lstrip('.' + os.sep)}"
        files = ((index, self.names[index][0]) for index in self._by_path.get(name, []))
        suffixes = (
            (index, os.sep + os.path.normpath(file).lstrip("." + os.sep)) for index, file in files
        )
        return [index for index, file in suffixes if file.endswith(path) or path.endswith(file)]

    def __contains__(self, key: object) -> bool:
        return bool(self.find_utterances(str(key)))


def _match_transcripts(
    index: _UtteranceIndex, transcripts: Mapping[str, str], path: PathLike
) -> dict[int, str]:
    """Return the text of each utterance that has one in `transcripts`, read from `path`."""
    texts: dict[int, str] = {}
    for key, text in transcripts.items():
        matches = index.find_utterances(key)
        if len(matches) > 1:
            first, second = (" ".join(filter(None, index.names[match])) for match in matches[:2])
            raise RoomearError(
                f"{path}: {key} is ambiguous: it matches both {first} and {second} in the results"
            )
        if matches and texts.setdefault(matches[0], text) != text:
            raise RoomearError(f"{path}: {key} already has another transcript, under another name")
    if not texts:
        example = next(iter(transcripts), None)
        cause = f"its first key is {example!r}" if example else "it is empty"
        raise RoomearError(f"{path}: no key is an id or a file of the results; {cause}")
    return texts


def _average_rows(results: pa.Table, index: _UtteranceIndex, column: str) -> np.ndarray:
    """Return each utterance's mean over the windows of its first channel with speech, or NaN."""
    utterances, values = index.row_utterances, get_float_column(results, column)
    has_estimate = np.isfinite(get_float_column(results, "c50_db"))
    channels = np.where(has_estimate, np.nan_to_num(get_float_column(results, "channel")), np.inf)
    first_channels = np.full(len(index.names), np.inf)
    np.minimum.at(first_channels, utterances, channels)
    is_used = has_estimate & (channels == first_channels[utterances]) & np.isfinite(values)
    weights = is_used * get_speech_weights(results)
    with np.errstate(invalid="ignore"):
        totals = np.bincount(utterances, weights * np.where(is_used, values, 0))
        return totals / np.bincount(utterances, weights)


def get_speech_weights(results: pa.Table) -> np.ndarray:
    """Return each row's seconds of speech, or 1 where that is unknown or zero."""
    speech_s = get_float_column(results, "speech_s")
    return np.where(speech_s > 0, speech_s, 1)


def collect_observations(
    results: pa.Table, references: PathLike, hypotheses: PathLike
) -> tuple[Observations, np.ndarray, SkippedCounts]:
    """Score each utterance that has an estimate, a reference with words, and a hypothesis.

    Args:
        results: Estimates, with at least `RESULT_COLUMNS`.
        references: A file that `read_transcripts` accepts.
        hypotheses: Another such file, or the same table.

    Returns:
        observations: In the order of `results`, with errors capped at the number of words.
        error_counts: The errors without that cap.
        skipped: The references that are left out.

    Raises:
        RoomearError: A file is invalid, has an ambiguous key, or has no key of `results`.
    """
    index = _UtteranceIndex(results)
    all_references = read_transcripts(references, REFERENCE_FIELDS, index)
    reference_texts = _match_transcripts(index, all_references, redact_url(references))
    all_hypotheses = read_transcripts(hypotheses, HYPOTHESIS_FIELDS, index)
    hypothesis_texts = _match_transcripts(index, all_hypotheses, redact_url(hypotheses))
    paired = sorted(reference_texts.keys() & hypothesis_texts.keys())
    word_counts, error_counts = np.zeros((2, len(index.names)), int)
    for utterance in paired:
        reference = normalize_words(reference_texts[utterance])
        hypothesis = normalize_words(hypothesis_texts[utterance])
        word_counts[utterance] = len(reference)
        error_counts[utterance] = count_word_errors(reference, hypothesis)
    c50_db, snr_db = (_average_rows(results, index, column) for column in ("c50_db", "snr_db"))
    has_snr, is_used = np.isfinite(snr_db), (word_counts > 0) & np.isfinite(c50_db)
    snr_db[~has_snr] = np.median(snr_db[has_snr]) if has_snr.any() else 0
    skipped = SkippedCounts(
        without_row=len(all_references) - len(reference_texts),
        without_hypothesis=len(reference_texts) - len(paired),
        without_words=len(paired) - int(np.count_nonzero(word_counts)),
        without_estimate=int(np.count_nonzero(word_counts) - is_used.sum()),
    )
    observations = Observations(c50_db, snr_db, word_counts, np.minimum(error_counts, word_counts))
    return observations.select(is_used), error_counts[is_used], skipped
