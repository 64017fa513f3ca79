"""Unique ids for the audio files that are made from segments."""

import os
import re
from collections.abc import Sequence

from roomear.io.urls import redact_url, split_query
from roomear.manifests.segment import AudioSegment

MAX_ID_BYTES = 200
_UNSAFE_CHARACTERS = re.compile(r'[\s/\\:*?"<>|\x00-\x1f\udc80-\udcff]+')


def create_clip_ids(segments: Sequence[AudioSegment], count: int | None = None) -> list[str]:
    """Return ids that are valid as file names and as Kaldi keys.

    Args:
        segments: Each gives its id, or else its path below the directory that all share.
        count: The number of ids, which cycle through `segments`; by default, one for each.

    Returns:
        The ids. If any would repeat, all end in their index.
    """
    files = (split_query(redact_url(segment.file))[0] for segment in segments)
    paths = [os.path.abspath("stdin" if file == "-" else file) for file in files]
    root = os.path.commonpath([os.path.dirname(path) for path in paths])
    names = []
    for segment, path in zip(segments, paths, strict=True):
        name = redact_url(segment.id or os.path.splitext(os.path.relpath(path, root))[0])
        name = _UNSAFE_CHARACTERS.sub("-", name).lstrip(".") or "clip"
        names.append(name.encode()[-MAX_ID_BYTES:].decode(errors="ignore"))
    count = count or len(segments)
    names = [names[index % len(names)] for index in range(count)]
    if len({name.casefold() for name in names}) == count:
        return names
    return [f"{name}-{index:0{len(str(count))}}" for index, name in enumerate(names)]
