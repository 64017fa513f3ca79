"""Writing a filtered copy of a Kaldi data directory, with all of its tables."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Literal

from roomear.io.disk_map import DiskGroups, DiskMap
from roomear.io.filesystem import remove_file
from roomear.io.text import open_text, read_lines, write_text_atomically
from roomear.manifests.audiofolder import AudioPathWriter
from roomear.manifests.base import Subset
from roomear.manifests.files import copy_file, list_file_names
from roomear.manifests.kaldi_tables import (
    find_table,
    match_ark_reference,
    read_kaldi_table,
    write_kaldi_table,
)
from roomear.manifests.paths import (
    PathResolver,
    get_extension,
    get_file_name,
    get_parent,
    get_sibling,
)
from roomear.manifests.pipe_commands import rewrite_command
from roomear.manifests.segment import is_audio

type KeyKind = Literal["utterance", "speaker", "recording"]

# A server without directory listings is asked for these.
STANDARD_TABLES = (
    "segments", "text", "utt2spk", "spk2utt", "utt2dur", "utt2lang", "utt2num_frames", "utt2uniq",
    "feats.scp", "vad.scp", "reco2dur", "reco2file_and_channel", "spk2gender", "cmvn.scp",
)  # fmt: skip
NON_TABLE_EXTENSIONS = (".ark", ".csv", ".json", ".jsonl", ".parquet", ".arrow", ".tar", ".tgz")
CLASSIFIED_LENGTH = 1 << 14  # characters from which a table's kind of key is inferred
MIN_KEYED_FRACTION = 0.1  # a table may also list ids that are not in this directory
KEEP_BYTES = "surrogateescape"  # transcripts in any encoding are copied unchanged
KEPT = "1"

_TABLE_NAMES: dict[KeyKind, re.Pattern[str]] = {
    "utterance": re.compile(r"utt2.*|segments|text|(?:feats|vad)\.scp"),
    "speaker": re.compile(r"spk2.*|cmvn\.scp"),
    "recording": re.compile(r"reco2.*"),
}
_UNKEYED_FILE = re.compile(r"frame_shift|feats_type|audio_format|glm|stm|(?i:readme|licen[sc]e).*")
_FEATURE_TABLE = re.compile(r"(?:feats|vad|cmvn)\.scp|utt2num_frames")


def _get_key(table_name: str, line: str) -> str:
    """Return the first field of `line`, or in RTTM the second, without undecodable bytes."""
    key = "".join(line.split(None, 2)[table_name.endswith("rttm") :][:1])
    return key if key.isprintable() else key.encode(errors="ignore").decode()


def _classify_table(path: str, keys: Mapping[KeyKind, DiskMap]) -> KeyKind | None:
    """Return what the file at `path` is keyed by, from its name or else from its first lines."""
    name = get_file_name(path)
    for kind, pattern in _TABLE_NAMES.items():
        if pattern.fullmatch(name):
            return kind
    if is_audio(name) or get_extension(name) in NON_TABLE_EXTENSIONS:
        return None
    with open_text(path, KEEP_BYTES) as text:
        start = text.read(CLASSIFIED_LENGTH)
    if "\0" in start:
        return None
    samples = [_get_key(name, line) for line in start.splitlines() if line.strip()[:1] not in ";#"]
    counts = {kind: sum(keys[kind].get(key) is not None for key in samples) for kind in keys}
    kind = max(counts, key=counts.__getitem__)
    return kind if counts[kind] > MIN_KEYED_FRACTION * len(samples) else None


class KaldiCopier:
    """Copies `subset` of the directory of the `source` table to that of the `output` table."""

    def __init__(self, source: str, output: str, subset: Subset) -> None:
        self._source = source
        self._output = output
        self._subset = subset
        self._segments = find_table(source, "segments")
        self._paths = AudioPathWriter(PathResolver(source), output, subset)

    def write_tables(self) -> None:
        """Write every table. `wav.scp` comes last, as it makes the directory a corpus."""
        names = self._list_source_files()
        if self._subset.force:
            self._remove_foreign_tables(names)
        with ExitStack() as stack:
            keys = self._index_keys(stack)
            for name in names:
                if kind := _classify_table(source := get_sibling(self._source, name), keys):
                    self._filter_table(name, keys[kind], keys["utterance"])
                elif _UNKEYED_FILE.fullmatch(name):
                    copy_file(source, get_sibling(self._output, name))
            if "utt2spk" in names and "spk2utt" not in names:
                self._write_spk2utt()
            self._write_annotations()
            write_kaldi_table(self._output, self._iterate_recordings(keys["recording"]))

    def _list_source_files(self) -> list[str]:
        names = list_file_names(get_parent(self._source)) or [
            name for name in STANDARD_TABLES if find_table(self._source, name)
        ]
        if self._subset.audio_paths is not None:  # Features of the old audio would be wrong.
            names = [name for name in names if not _FEATURE_TABLE.fullmatch(name)]
        excluded = ("wav.scp", get_file_name(self._source), get_file_name(self._output))
        return [name for name in names if name not in excluded]

    def _remove_foreign_tables(self, source_names: Sequence[str]) -> None:
        for name in set(list_file_names(get_parent(self._output))).difference(source_names):
            if any(pattern.fullmatch(name) for pattern in _TABLE_NAMES.values()):
                remove_file(get_sibling(self._output, name))

    def _read_ids(self) -> Iterator[tuple[int, str, str]]:
        """Yield each entry with its utterance and recording ids."""
        for entry, (key, value) in enumerate(read_kaldi_table(self._segments or self._source)):
            yield entry, key, "".join(value.split()[:1]) if self._segments else key

    def _read_speakers(self) -> Iterator[tuple[str, str]]:
        """Yield each utterance id with its speaker."""
        if utt2spk := find_table(self._source, "utt2spk"):
            yield from read_kaldi_table(utt2spk)
        elif spk2utt := find_table(self._source, "spk2utt"):
            for speaker, keys in read_kaldi_table(spk2utt):
                yield from ((key, speaker) for key in keys.split())
        else:
            yield from ((key, key) for _, key, _ in self._read_ids())

    def _index_keys(self, stack: ExitStack) -> dict[KeyKind, DiskMap]:
        """Map each id to KEPT, or to "" if none of its utterances is kept."""
        entries = self._subset.entries

        def index(pairs: Iterator[tuple[str, str]]) -> DiskMap:
            return stack.enter_context(DiskMap(pairs, self._source, conflict_value=KEPT))

        utterances = index((key, KEPT * (entry in entries)) for entry, key, _ in self._read_ids())
        speakers = ((speaker, utterances.get(key) or "") for key, speaker in self._read_speakers())
        recordings = ((key, KEPT * (entry in entries)) for entry, _, key in self._read_ids())
        return {
            "utterance": utterances,
            "speaker": index(speakers),
            "recording": index(recordings) if self._segments else utterances,
        }

    def _filter_table(self, name: str, keys: DiskMap, utterances: DiskMap) -> None:
        with write_text_atomically(get_sibling(self._output, name), KEEP_BYTES) as text:
            for _, line in read_lines(get_sibling(self._source, name), KEEP_BYTES):
                if not (keys.get(key := _get_key(name, line)) or line.startswith(";;")):
                    continue
                value = line[len(key) :].strip()
                if name.endswith("2utt"):
                    line = " ".join([key, *filter(utterances.get, value.split())])
                elif name.endswith(".scp") and self._refers_to_file(value):
                    line = f"{key} {self._rewrite_reference(value, entry=-1)}"
                text.write(line + "\n")

    def _refers_to_file(self, value: str) -> bool:
        if value.endswith("|") or match_ark_reference(value):
            return True
        return "\0" not in value and os.path.isfile(self._paths.resolver.resolve(value)[0])

    def _rewrite_reference(self, value: str, entry: int) -> str:
        """Return a path, an archive offset or a command as the copy must state it."""
        if value.endswith("|"):
            return rewrite_command(value, entry, self._paths)[0]
        if not (reference := match_ark_reference(value)):
            return self._paths.rewrite(entry, value)
        file = f"{self._paths.resolver.resolve(reference[1])[0]}:{reference[2]}"
        relocated = self._paths.relocate(reference[1]) + value[reference.end(1) :]
        return self._paths.find_replacement(entry, file) or relocated

    def _write_spk2utt(self) -> None:
        with DiskGroups[tuple[str, str]]() as groups:
            utt2spk = read_kaldi_table(get_sibling(self._output, "utt2spk"))
            groups.extend((row[1], row) for row in utt2spk)
            rows = ((group[0][1], " ".join(key for key, _ in group)) for group in map(list, groups))
            write_kaldi_table(get_sibling(self._output, "spk2utt"), rows)

    def _write_annotations(self) -> None:
        """Write the table `utt2X` for each added column `X`."""
        with ExitStack() as stack:
            tables = {}
            for name in self._subset.added_columns:
                path = get_sibling(self._output, f"utt2{name}")
                tables[name] = stack.enter_context(write_text_atomically(path))
            for entry, key, _ in self._read_ids() if tables else ():
                if entry in self._subset.entries:
                    for name, value in self._subset.get_added_values(entry).items():
                        cell = "nan" if value is None else " ".join(str(value).split())
                        tables[name].write(f"{key} {cell}\n")

    def _iterate_recordings(self, recordings: DiskMap) -> Iterator[tuple[str, str]]:
        kept = self._subset.entries
        entries = {}  # an entry of each recording, by which its replacement audio is looked up
        if self._segments and self._subset.audio_paths:
            entries = {key: entry for entry, _, key in self._read_ids() if entry in kept}
        for entry, (key, value) in enumerate(read_kaldi_table(self._source)):
            if recordings.get(key) if self._segments else entry in kept:
                yield key, self._rewrite_reference(value, entries.get(key, entry))
