"""Config fields that take one path or several."""

import os
from collections.abc import Sequence

from roomear.io.filesystem import PathLike

type Paths = PathLike | Sequence[PathLike]


def list_paths(paths: Paths | None) -> list[str]:
    """Return `paths` as a list of strings. A single string is one path, and None is none."""
    if isinstance(paths, str | os.PathLike):
        return [os.fspath(paths)]
    return [os.fspath(path) for path in paths or ()]
