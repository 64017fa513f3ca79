"""Unique, portable file names for the recordings of a corpus."""

import hashlib
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from roomear.io.urls import is_url, redact_url, split_query
from roomear.manifests.segment import AudioSegment

MAX_NAME_BYTES = 200
UNSAFE_CHARACTERS = re.compile(r'[\x00-\x1f<>:"\\|?*#\ud800-\udfff]|(?<![^/])\.')


def compute_recording_key(segment: AudioSegment) -> str:
    """Return a digest of `segment.audio_key`, which itself can hold a URL's credentials."""
    return hashlib.blake2b(ascii(segment.audio_key).encode(), digest_size=12).hexdigest()


def _normalize_path(path: str) -> str:
    if is_url(path):
        return "/" + split_query(redact_url(path))[0].partition("://")[2]
    return "/stdin" if path == "-" else "/" + os.path.abspath(path).replace(os.sep, "/")


def _sanitize_name(name: str) -> str:
    parts = UNSAFE_CHARACTERS.sub("_", name).split("/")
    return "/".join(part.encode()[:MAX_NAME_BYTES].decode(errors="ignore") for part in parts)


def assign_names(paths: Mapping[str, str]) -> dict[str, str]:
    """Return a relative name without an extension for each of `paths`, by the same key.

    The name is the stem. Paths that share a stem, in any letter case, keep their directories
    below the one that they have in common. Names that are still equal are numbered from 2.
    """
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    for key, path in paths.items():
        stem_path = posixpath.splitext(posixpath.normpath(_normalize_path(path)))[0]
        groups[posixpath.basename(stem_path).casefold()][key] = stem_path
    preferred_names = {}
    for group in groups.values():
        root = posixpath.commonpath([posixpath.dirname(path) for path in group.values()])
        for key, path in group.items():
            preferred_names[key] = _sanitize_name(posixpath.relpath(path, root))
    reserved_names = {name.casefold() for name in preferred_names.values()}
    names, last_numbers = {}, dict[str, int]()
    for key, name in preferred_names.items():
        number = last_numbers.get(name.casefold(), 0) + 1
        while number > 1 and f"{name}-{number}".casefold() in reserved_names:
            number += 1
        last_numbers[name.casefold()] = number
        names[key] = name if number == 1 else f"{name}-{number}"
    return names


def assign_manifest_directories(segments: Iterable[AudioSegment]) -> dict[str, str]:
    """Return the subdirectory for each manifest of `segments`; for a sole manifest it is ""."""
    manifests = {segment.manifest: segment.manifest for segment in segments if segment.manifest}
    return assign_names(manifests) if len(manifests) > 1 else dict.fromkeys(manifests, "")
