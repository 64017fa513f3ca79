"""Locators: where the audio of a segment is stored, when it is not an ordinary audio file."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import IO, Any, ClassVar

from roomear.audio import AudioError, AudioReader, FloatArray, open_audio
from roomear.io.filesystem import get_fingerprint, open_binary

RAW_BLOCK_SAMPLES = 1 << 17


@dataclass(frozen=True)
class Locator(ABC):
    """The position of one recording in the file at `path`."""

    path: str
    is_embedded: ClassVar[bool] = True

    @abstractmethod
    def open_audio(self) -> AbstractContextManager[AudioReader]:
        """Open the recording for decoding."""


@dataclass(frozen=True)
class SpooledFile(Locator):
    """A temporary copy of standard input."""

    is_embedded = False

    def open_audio(self) -> AbstractContextManager[AudioReader]:
        """Open the copy."""
        return open_audio(self.path)


def _read_exactly(file: IO[bytes], size: int) -> bytes:
    if len(content := file.read(size)) < size:
        raise AudioError(f"the archive is cut off after {len(content)} of its {size} bytes")
    return content


class _GzipCursor:
    """The compressed archive that was read last. It stays open, as seeking back restarts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._files = ExitStack()
        self._key: object = None
        self._file: Any = None

    def read_range(self, path: str, offset: int, size: int) -> bytes:
        import gzip

        key = (os.getpid(), path, get_fingerprint(path))
        with self._lock:
            if key != self._key:
                self._files.close()
                self._file = gzip.GzipFile(fileobj=self._files.enter_context(open_binary(path)))
            self._key = None  # A failed read leaves the stream unusable.
            self._file.seek(offset)
            content = _read_exactly(self._file, size)
            self._key = key
            return content


_gzip_cursor = _GzipCursor()


@dataclass(frozen=True)
class TarMember(Locator):
    """`size` bytes at `offset` in the uncompressed stream of a tar archive."""

    offset: int
    size: int
    is_compressed: bool

    def open_audio(self) -> AbstractContextManager[AudioReader]:
        """Read the member into memory and open it."""
        if self.is_compressed:
            return open_audio(_gzip_cursor.read_range(self.path, self.offset, self.size))
        with open_binary(self.path) as file:
            file.seek(self.offset)
            return open_audio(_read_exactly(file, self.size))


@dataclass(frozen=True)
class ArkEntry(Locator):
    """The object at byte `offset` of a Kaldi archive: WAV, or kaldiio's `AUDIO` container."""

    offset: int

    def open_audio(self) -> AbstractContextManager[AudioReader]:
        """Read the object into memory and open it."""
        with open_binary(self.path) as file:
            archive_size = file.seek(0, os.SEEK_END)
            file.seek(min(self.offset, archive_size))
            header = file.read(8)
            if header.startswith(b"RIFF"):
                size = 8 + int.from_bytes(header[4:], "little")
                file.seek(self.offset)
            elif header.startswith(b"AUDIO") and len(header) == 8:
                file.seek(self.offset + 6)
                size = int.from_bytes(file.read(header[5]), "little")
            else:
                raise AudioError(f"the archive has no audio at byte offset {self.offset}")
            return open_audio(file.read(min(size, archive_size - file.tell())))


@dataclass(frozen=True)
class TableCell(Locator):
    """A cell of a Parquet or Arrow file. `list_index` selects an element of a list of audio."""

    column: str
    batch_index: int
    row_index: int
    list_index: int | None = None

    def open_audio(self) -> AbstractContextManager[AudioReader]:
        """Open the cell's encoded bytes or samples."""
        from roomear.manifests.arrow_files import read_audio_cell

        cell = read_audio_cell(
            self.path, self.column, self.batch_index, self.row_index, self.list_index
        )
        return open_audio(*cell)


class _RawPcmReader(AudioReader):
    def __init__(self, file: Any) -> None:
        super().__init__(file.samplerate, file.channels)
        self._file = file

    def skip_to(self, position: int) -> None:
        self.position = self._file.seek(min(position, self._file.frames))

    def _decode(self) -> Iterator[FloatArray]:
        for block in self._file.blocks(RAW_BLOCK_SAMPLES, dtype="float32", always_2d=True):
            yield block.T.copy()


@dataclass(frozen=True)
class RawPcmFile(Locator):
    """A file of samples without a header. `subtype` and `endian` are libsndfile's names."""

    sample_rate: int
    channel_count: int
    subtype: str
    endian: str
    is_embedded = False

    @contextmanager
    def open_audio(self) -> Iterator[AudioReader]:
        """Open the file with the stated sample format."""
        import soundfile

        sample_format = self.sample_rate, self.channel_count, self.subtype, self.endian
        with open_binary(self.path) as file:
            try:
                raw = soundfile.SoundFile(file, "r", *sample_format, format="RAW")
            except (ValueError, OverflowError, soundfile.LibsndfileError) as error:
                raise AudioError(f"its raw sample format is invalid: {error}") from error
            with closing(raw):
                yield _RawPcmReader(raw)
