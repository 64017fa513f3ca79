"""A disk cache of the stages of a long job, keyed by the content of their inputs."""

import hashlib
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from roomear.asr.acoustic_model import NamedArrays
from roomear.io.filesystem import write_atomically

CACHE_FORMAT = 2
KEY_LENGTH = 16  # hexadecimal digits

type ProgressCallback = Callable[[str], object]


def hash_content(*values: object) -> str:
    """Return a short hash of `values`: arrays, or built-in values whose `repr` is complete."""
    digest = hashlib.sha256()
    for value in values:
        if isinstance(value, np.ndarray):
            digest.update(ascii((value.dtype.str, value.shape)).encode())
            digest.update(np.ascontiguousarray(value).data)
        else:
            digest.update(ascii((value,)).encode())
    return digest.hexdigest()[:KEY_LENGTH]


@dataclass(frozen=True)
class StageCache:
    """One `.npz` file per stage. A stage is reused only if all of its inputs are unchanged.

    Attributes:
        directory: Where the files are stored.
        on_progress: Called with a message whenever a stage has been computed.
    """

    directory: Path
    on_progress: ProgressCallback | None = None

    def report_progress(self, message: str) -> None:
        """Pass `message` to `on_progress`, if there is one."""
        if self.on_progress:
            self.on_progress(message)

    def load_or_compute(
        self, name: str, inputs: Sequence[object], compute: Callable[[], NamedArrays]
    ) -> NamedArrays:
        """Return a stage's stored arrays. If there are none or they are damaged, compute them.

        Args:
            name: The stage's name, for its file and for messages.
            inputs: Everything that the result depends on, as `hash_content` accepts it.
            compute: Computes the result.

        Raises:
            RoomearError: The result cannot be stored.
        """
        path = self.directory / f"{name}.{hash_content(CACHE_FORMAT, *inputs)}.npz"
        if path.exists():
            try:
                with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
                    return dict(stored)
            except ValueError, EOFError, zipfile.BadZipFile:
                self.report_progress(f"{path} is damaged, and is computed again")
        arrays = compute()
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as output:
            np.savez(output, allow_pickle=False, **arrays)
        self.report_progress(f"{name} done")
        return arrays
