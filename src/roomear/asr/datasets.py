"""Transcribed corpora, and the lexicon and language model that belong to them."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cache
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from roomear.asr.language_model import NGramModel, fit_kneser_ney, is_arpa, read_arpa, split_words
from roomear.asr.lexicon import Vocabulary, read_lexicon
from roomear.asr.stage_cache import hash_content
from roomear.errors import RoomearError
from roomear.io.filesystem import PathLike, open_binary, wrap_read_errors
from roomear.io.text import read_lines
from roomear.manifests.discovery import list_segments
from roomear.manifests.segment import AudioSegment

MAX_CORPUS_WORDS = 2_000_000  # about 200 hours, whose features are held in memory
VALIDATION_SPEAKER_FRACTION = 0.06
MAX_VALIDATION_WORDS = 1500
MIN_SPEAKERS_TO_SPLIT = 4
MIN_EXCLUDED_SENTENCE_WORDS = 6  # shorter sentences recur by chance
LEXICON_PATTERNS = ("*.dic",)
LANGUAGE_MODEL_PATTERNS = ("*.lm", "lm_text.txt.gz")


class Utterance(NamedTuple):
    """A segment of a corpus, its words, and a hash of its audio and words, whatever its path."""

    segment: AudioSegment
    words: list[str]
    content_hash: str

    @property
    def speaker(self) -> str:
        """The speaker. Without speaker labels, each utterance has its own."""
        return self.segment.values.get("speaker") or self.segment.name


class Language(NamedTuple):
    """The vocabulary and n-grams of a recognizer, and a hash of both."""

    vocabulary: Vocabulary
    ngrams: NGramModel
    content_hash: str


def _hash_file(path: str) -> str:
    with wrap_read_errors(path), open_binary(path) as file:
        return hashlib.file_digest(cast("BufferedReader", file), "sha256").hexdigest()


def read_corpus(path: PathLike) -> list[Utterance]:
    """Return the utterances of a Kaldi data directory, or of any manifest with transcripts.

    Raises:
        RoomearError: An entry lacks a transcript or a readable file, the transcripts are empty,
            or they have more than `MAX_CORPUS_WORDS` words.
    """
    segments = list_segments([path], ["text", "speaker"])
    for segment in segments:
        if segment.error:
            raise RoomearError(f"{path}: {segment.name}: {segment.error}")
        if "text" not in segment.values:
            raise RoomearError(
                f"{path}: {segment.name} has no transcript; a corpus is a directory with wav.scp "
                "and text, or a manifest with a text column"
            )
    transcripts = [split_words(segment.values["text"]) for segment in segments]
    if not (word_count := sum(map(len, transcripts))):
        raise RoomearError(f"{path}: all transcripts are empty")
    if word_count > MAX_CORPUS_WORDS:
        raise RoomearError(
            f"{path} has {word_count:,} words, and the limit is {MAX_CORPUS_WORDS:,}; use a subset"
        )
    hash_file, utterances = cache(_hash_file), []
    for segment, words in zip(segments, transcripts, strict=True):
        member = segment.file.removeprefix(segment.storage_path) if segment.is_embedded else ""
        span = segment.start_s, segment.end_s, segment.channels, segment.conversion
        content_hash = hash_content(hash_file(segment.storage_path), member, span, words)
        utterances.append(Utterance(segment, words, content_hash))
    return utterances


def split_validation(utterances: Sequence[Utterance]) -> tuple[list[Utterance], list[Utterance]]:
    """Return training and validation utterances, whose speakers differ if there are enough."""
    speakers = sorted({utterance.speaker for utterance in utterances})
    order = np.random.default_rng(0).permutation(len(speakers))
    validation_count = max(1, round(VALIDATION_SPEAKER_FRACTION * len(speakers)))
    validation_speakers = {speakers[index] for index in order[:validation_count]}
    validation = [item for item in utterances if item.speaker in validation_speakers]
    training = [item for item in utterances if item.speaker not in validation_speakers]
    stride = 1 + sum(len(item.words) for item in validation) // MAX_VALIDATION_WORDS
    is_split = len(speakers) >= MIN_SPEAKERS_TO_SPLIT
    return training if is_split else list(utterances), validation[::stride]


def find_corpus_file(corpus: PathLike, patterns: Sequence[str], option: str) -> str | None:
    """Return the file that matches one of `patterns` in the directory `corpus`, else above it.

    Raises:
        RoomearError: Several files match. The message points to the command's `option`.
    """
    for directory in (Path(corpus), Path(corpus).absolute().parent):
        for pattern in patterns:
            if len(matches := sorted(directory.glob(pattern))) > 1:
                raise RoomearError(
                    f"{matches[0]} and {matches[1].name} both match {pattern}; "
                    f"choose one with {option}"
                )
            if matches:
                return str(matches[0])
    return None


def load_language(
    lexicon_path: str | None,
    lm_path: str | None,
    training: Sequence[Utterance],
    validation: Sequence[Utterance],
) -> Language:
    """Read or estimate the n-grams, and keep the lexicon's words that they or `training` use.

    Args:
        lexicon_path: A lexicon, or None for CMUdict.
        lm_path: An ARPA model, a file of sentences, or None for the transcripts of `training`.
        training: The training utterances.
        validation: Their sentences are excluded from `lm_path`, or they would bias tuning.

    Raises:
        RoomearError: A file is invalid, or the lexicon has no word of `training`.
    """
    lexicon = read_lexicon(lexicon_path)
    words = {word for utterance in training for word in utterance.words}
    if words.isdisjoint(lexicon):
        raise RoomearError(f"{lexicon_path or 'CMUdict'} has none of the transcripts' words")
    if lm_path and is_arpa(lm_path):
        ngrams = read_arpa(lm_path)
    else:
        sentences: Iterable[list[str]] = (utterance.words for utterance in training)
        if lm_path:
            sentences = (split_words(line) for _, line in read_lines(lm_path))
        excluded = {
            tuple(item.words)
            for item in validation
            if len(item.words) >= MIN_EXCLUDED_SENTENCE_WORDS
        }
        excluded -= {tuple(item.words) for item in training}
        ngrams = fit_kneser_ney(
            (item for item in sentences if tuple(item) not in excluded), lexicon
        )
    words |= {ngram[0] for ngram in ngrams if len(ngram) == 1}
    lexicon = {word: lexicon[word] for word in sorted(words) if word in lexicon}
    return Language(Vocabulary(lexicon), ngrams, hash_content(lexicon, ngrams))
