"""Reading references and hypotheses, and normalizing their text for scoring."""

import json
import os
import re
import unicodedata
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import PurePath

from roomear.errors import RoomearError
from roomear.io.filesystem import PathLike, path_exists
from roomear.io.text import find_header, read_lines, read_records
from roomear.io.urls import join_path, redact_url, split_query
from roomear.manifests.records import PATH_FIELDS, SYNONYMS, Record, find_field

KEY_FIELDS = (*SYNONYMS["id"], "utterance", "utt", *PATH_FIELDS)
REFERENCE_FIELDS = ("ref", "reference", *SYNONYMS["text"])
HYPOTHESIS_FIELDS = ("hyp", "hypothesis", "pred_text", "prediction", *SYNONYMS["text"])

_TAG = re.compile(r"<[^<>]*>|\[[^\[\]]*\]")  # such as <unk> and [noise]
_UNSPACED_CHARACTER = re.compile("[\u3040-\u30ff\u3400-\u9fff]")  # kana and Han
_NON_ALPHANUMERIC = re.compile(r"[^\w\s]|_")
_FILE_NAME = re.compile(r".*?\.\w{2,4}(?=\s|$)")
_TRN_LINE = re.compile(r"(.*)\(([^()\s]+)[^()]*\)")


@cache
def _replace_punctuation(character: str) -> str:
    if character in "'\N{RIGHT SINGLE QUOTATION MARK}":
        return "'"
    return character if unicodedata.category(character).startswith("M") else " "


def normalize_words(text: str) -> list[str]:
    """Return the words of `text` without letter case, punctuation and bracketed tags.

    Apostrophes inside a word stay. Each Chinese or Japanese character counts as a word.
    """
    text = _TAG.sub(" ", unicodedata.normalize("NFKC", text).casefold())
    text = _NON_ALPHANUMERIC.sub(lambda match: _replace_punctuation(match[0]), text)
    words = (word.strip("'") for word in _UNSPACED_CHARACTER.sub(r" \g<0> ", text).split())
    return list(filter(None, words))


def _read_kaldi_text(path: str, known_keys: Container[str]) -> Iterator[tuple[int, str, str]]:
    for line_number, line in read_lines(path):
        key = line.split(None, 1)[0]
        # `roomear asr transcribe` prints file names as keys, and those may contain spaces.
        if key not in known_keys and (match := _FILE_NAME.match(line)) and match[0] in known_keys:
            key = match[0]
        if "\t" in (text := line.removeprefix(key).lstrip()):
            raise RoomearError(
                f"{path}, line {line_number} has more than two tab-separated columns; a table "
                "needs the extension .tsv and a header such as `id ref hyp`"
            )
        yield line_number, key, text


def _read_trn(path: str) -> Iterator[tuple[int, str, str]]:
    for line_number, line in read_lines(path):
        if not (match := _TRN_LINE.fullmatch(line)):
            raise RoomearError(f"{path}, line {line_number}: expected `WORDS (ID)`, got {line!r}")
        yield line_number, match[2], match[1]


def _read_json_lines(path: str) -> Iterator[tuple[int, Record]]:
    for line_number, line in read_lines(path):
        record = None
        with suppress(ValueError):
            record = json.loads(line)
        if not isinstance(record, dict):
            raise RoomearError(f"{path}, line {line_number}: expected one JSON object per line")
        yield line_number, record


def _extract_fields(
    path: str,
    records: Iterator[tuple[int, Record]],
    text_fields: Sequence[str],
    known_keys: Container[str],
) -> Iterator[tuple[int, str, str]]:
    """Yield each record's line number, its key and its text. A known key has priority."""

    @cache
    def find_fields(names: tuple[str, ...]) -> tuple[list[str], str | None]:
        key_fields = [field for name in KEY_FIELDS if (field := find_field(names, [name]))]
        return key_fields, find_field(names, text_fields)

    for line_number, record in records:
        key_fields, text_field = find_fields(tuple(record))
        if not (key_fields and text_field):
            expected = "id or file" if text_field else " or ".join(text_fields[:5])
            raise RoomearError(f"{path}, line {line_number}: found no field named {expected}")
        if keys := [str(record[name]) for name in key_fields if record[name] not in (None, "")]:
            key = next((key for key in keys if key in known_keys), keys[0])
            yield line_number, key, str(record[text_field] or "")


def _read_entries(
    path: str, text_fields: Sequence[str], known_keys: Container[str]
) -> Iterator[tuple[int, str, str]]:
    extension = PurePath(split_query(path)[0].lower().removesuffix(".gz")).suffix
    if extension == ".trn":
        return _read_trn(path)
    if extension in (".jsonl", ".json"):
        return _extract_fields(path, _read_json_lines(path), text_fields, known_keys)
    if extension in (".csv", ".tsv"):
        try:
            header = find_header(path, KEY_FIELDS)
            return _extract_fields(path, read_records(path, header), text_fields, known_keys)
        except RoomearError:
            if extension == ".csv":  # a TSV file without a header is Kaldi text
                raise
    return _read_kaldi_text(path, known_keys)


def read_transcripts(
    path: PathLike, text_fields: Sequence[str], known_keys: Container[str] = ()
) -> dict[str, str]:
    """Return the text of each utterance by its key, which is an id or a file.

    Args:
        path: A `.csv` or `.tsv` table, JSON Lines, a `.trn` file, or else Kaldi's `text` or the
            directory that holds it.
        text_fields: The names that a table's text column may have, in order of priority.
        known_keys: Resolves which part of an entry is its key.

    Raises:
        RoomearError: The file is unreadable or invalid, or a key has two different texts.
    """
    path = os.fspath(path)
    path = join_path(path, "text") if path_exists(path, is_directory=True) else path
    transcripts: dict[str, str] = {}
    for line_number, key, text in _read_entries(path, text_fields, known_keys):
        key = redact_url(key)
        if transcripts.setdefault(key, text) != text:
            raise RoomearError(f"{path}, line {line_number}: {key} already has another transcript")
    return transcripts
