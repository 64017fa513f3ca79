"""A file wrapper that keeps I/O failures apart from the end of the file."""

import os
from collections.abc import Buffer, Sequence
from typing import IO

from roomear.audio.base import AudioError
from roomear.errors import format_error
from roomear.io.urls import redact_text


def create_read_error(error: BaseException) -> AudioError:
    """Return the `AudioError` for an I/O failure, without any secrets of a URL."""
    return AudioError(f"it cannot be read: {redact_text(format_error(error))}")


class GuardedFile:
    """A read-only view of a seekable file, for decoders that call back from C.

    libsndfile and FFmpeg take an exception in a callback for the end of the file, so a network
    failure would look like a truncated recording. This records the exception for `check_io`.

    Attributes:
        file: The wrapped file.
        size: Its size in bytes.
        origin: The offset in `file` that appears as offset 0.
        patches: Offsets in `file`, each with bytes that appear there in place of the stored ones.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.origin = file, 0
        self.patches: Sequence[tuple[int, bytes]] = ()
        self._error: BaseException | None = None
        try:
            file.seek(0, os.SEEK_END)
            self.size = file.tell()
        except Exception as error:  # each storage client has its own exception types
            raise create_read_error(error) from error
        self._offset = 0

    def seekable(self) -> bool:
        """Return True."""
        return True

    def tell(self) -> int:
        """Return the current offset."""
        return self._offset - self.origin

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Set and return the offset. `file` is not touched, so a corrupt offset cannot fail."""
        self._offset = max(self.origin, (self.origin, self._offset, self.size)[whence] + offset)
        return self.tell()

    def read(self, size: int = -1) -> bytes:
        """Return up to `size` bytes, or none once a read has failed."""
        remaining = self.size - self._offset
        size = remaining if size < 0 else min(size, remaining)
        if size <= 0 or self._error:
            return b""
        try:
            self.file.seek(self._offset)
            data = self.file.read(size)
            while len(data) < size:
                if not (more := self.file.read(size - len(data))):
                    raise OSError(
                        f"the data ends at byte {self._offset + len(data)} of {self.size}"
                    )
                data += more
        except BaseException as error:  # noqa: BLE001  (check_io raises it)
            self._error = error
            return b""
        for offset, patch in self.patches:
            if -len(patch) < (start := offset - self._offset) < size:
                data = data[: max(0, start)] + patch[max(0, -start) :] + data[start + len(patch) :]
                data = data[:size]
        self._offset += size
        return data

    def read_at(self, offset: int, size: int = -1) -> bytes:
        """Return up to `size` bytes from `offset`."""
        self.seek(offset)
        return self.read(size)

    def readinto(self, buffer: Buffer) -> int:
        """Read into `buffer`, and return the number of bytes."""
        view = memoryview(buffer)
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)

    def check_io(self) -> None:
        """Raise `AudioError` if a read has failed, or else an interrupt that a read received."""
        if isinstance(self._error, Exception):
            raise create_read_error(self._error) from self._error
        if self._error:
            raise self._error
