"""The registry of manifest formats. Each format's module is imported only when it is needed."""

import posixpath
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import islice

from roomear.errors import RoomearError
from roomear.io.filesystem import path_exists, wrap_read_errors
from roomear.io.urls import is_http_url, join_path
from roomear.manifests.base import (
    ARROW_EXTENSIONS,
    JSON_EXTENSIONS,
    TABLE_EXTENSIONS,
    TAR_EXTENSIONS,
    Manifest,
)
from roomear.manifests.files import walk_files
from roomear.manifests.paths import get_extension
from roomear.manifests.segment import is_audio

type ManifestOpener = Callable[[str, str | None], Manifest]

PROBED_SEGMENT_COUNT = 10

_METADATA_NAME = re.compile(r"metadata\.(?:csv|jsonl|parquet)")
_INDEX_NAME = re.compile(r"cuts(?:\.\d+)?\.jsonl(?:\.gz)?|tarred_audio_manifest\.json")
_CANDIDATE_SUFFIXES = (*ARROW_EXTENSIONS, *TAR_EXTENSIONS, ".gz", ".json", ".jsonl", ".csv")


def _open_kaldi(path: str, audio_column: str | None) -> Manifest:
    from roomear.manifests.kaldi import KaldiManifest

    return KaldiManifest(path)


def _open_table(path: str, audio_column: str | None) -> Manifest:
    from roomear.manifests.delimited import DelimitedManifest
    from roomear.manifests.ljspeech import LJSpeechManifest, is_ljspeech

    is_headerless = not audio_column and is_ljspeech(path)
    return (LJSpeechManifest if is_headerless else DelimitedManifest)(path, audio_column)


def _open_json(path: str, audio_column: str | None) -> Manifest:
    from roomear.manifests.jsonlines import JsonManifest
    from roomear.manifests.tarred import SharManifest, TarredNemoManifest

    manifest = JsonManifest(path, audio_column)
    if SharManifest.matches(manifest):
        return SharManifest(manifest)
    return TarredNemoManifest(manifest) if TarredNemoManifest.matches(manifest) else manifest


def _open_arrow(path: str, audio_column: str | None) -> Manifest:
    from roomear.manifests.parquet import ArrowManifest

    return ArrowManifest(path, audio_column)


def _open_tar(path: str, audio_column: str | None) -> Manifest:
    from roomear.manifests.webdataset import WebDatasetManifest

    return WebDatasetManifest(path, audio_column)


OPENERS: dict[str, ManifestOpener] = {
    ".scp": _open_kaldi,
    **dict.fromkeys(TABLE_EXTENSIONS, _open_table),
    **dict.fromkeys(JSON_EXTENSIONS, _open_json),
    **dict.fromkeys(ARROW_EXTENSIONS, _open_arrow),
    **dict.fromkeys(TAR_EXTENSIONS, _open_tar),
}


def _open_file(path: str, audio_column: str | None) -> Manifest:
    return OPENERS[get_extension(path)](path, audio_column)


def _open_part(path: str, audio_column: str | None) -> Manifest | None:
    manifest = _open_file(path, audio_column)
    return None if manifest.is_results_table else manifest


def _describes_directory(path: str, audio_column: str | None) -> bool:
    """Return whether a file with a standard name is a data set's own, and lists existing audio."""
    with suppress(RoomearError):
        manifest = _open_file(path, audio_column)
        if manifest.describes_directory:
            segments = islice(manifest.read_segments(), PROBED_SEGMENT_COUNT)
            exists = [not s.error and path_exists(s.storage_path) for s in segments]
            return any(exists) or not exists
    return False


def _select_parts(
    directory: str, names: list[str], has_audio: bool, audio_column: str | None
) -> list[str]:
    """Return those of the files `names` that make up the data set in `directory`."""
    from roomear.manifests.huggingface import SHARD_NAME, infer_split, list_saved_shards

    def is_index(name: str) -> bool:
        subdirectory, file_name = posixpath.split(name)
        is_metadata = _METADATA_NAME.fullmatch(file_name) and (
            subdirectory in ("", "data") or infer_split(name)
        )
        return bool(is_metadata or _INDEX_NAME.fullmatch(file_name))

    indexes = list(filter(is_index, names))
    if any(_describes_directory(join_path(directory, name), audio_column) for name in indexes):
        return indexes
    states = [name for name in names if posixpath.basename(name) == "state.json"]
    if any(name.endswith(".arrow") for name in names) and (
        shards := [shard for state in states for shard in list_saved_shards(directory, state)]
    ):
        return shards
    # Among loose audio, an archive is more likely a backup and a table more likely results.
    return [
        name
        for name in names
        if get_extension(name) in ARROW_EXTENSIONS + TAR_EXTENSIONS
        and (not has_audio or SHARD_NAME.fullmatch(posixpath.basename(name)))
    ]


def _open_directory(directory: str, audio_column: str | None) -> Manifest | None:
    """Return the data set in `directory`, or None if it holds plain audio."""
    names, has_audio = [], False
    for name, _ in walk_files(directory):
        if name.lower().endswith(_CANDIDATE_SUFFIXES):
            file_name = posixpath.basename(name)
            is_standard = _METADATA_NAME.fullmatch(file_name) or _INDEX_NAME.fullmatch(file_name)
            is_shard = get_extension(name) in ARROW_EXTENSIONS + TAR_EXTENSIONS
            if (is_standard or is_shard or file_name == "state.json") and "/." not in f"/{name}":
                names.append(name)
        has_audio = has_audio or is_audio(name)
    if not names or not (parts := _select_parts(directory, names, has_audio, audio_column)):
        return None
    from roomear.manifests.dataset_directory import DatasetDirectory

    return DatasetDirectory(directory, parts, lambda path: _open_part(path, audio_column))


def open_manifest(path: str, *, audio_column: str | None = None) -> Manifest | None:
    """Open a manifest file, a Kaldi data directory or a data set's directory.

    Args:
        path: A local path or a URL.
        audio_column: The column or key that holds the audio, where there are several.

    Returns:
        The manifest, or None if `path` is an audio file or a plain directory of audio.

    Raises:
        RoomearError: `path` cannot be read, or is not in the format that its name states.
    """
    with wrap_read_errors(path):
        is_manifest_name = get_extension(path) in OPENERS
        if is_manifest_name and is_http_url(path):
            return _open_file(path, audio_column)
        if not path_exists(path, is_directory=True):
            return _open_file(path, audio_column) if is_manifest_name else None
        if path_exists(scp := join_path(path, "wav.scp")):
            return _open_kaldi(scp, audio_column)
        return _open_directory(path, audio_column)
