"""Decoding WAV and FLAC with libsndfile, which opens and decodes them fastest."""

import io
import os
from collections.abc import Iterator

import numpy as np
import soundfile

from roomear.audio.base import BLOCK_SIZE, AudioError, AudioReader, FloatArray, convert_to_float32
from roomear.audio.guarded_file import GuardedFile, create_read_error

MAX_TRAILING_TAG_BYTES = 1 << 14  # after the last frame of a FLAC file
UNKNOWN_LENGTH = 2**63 - 1


class UnsupportedFileError(AudioError):
    """libsndfile cannot open the file, which another decoder may."""


class _ForwardOnlySoundFile(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """Stop soundfile from seeking after each read, which fails in FLAC of unknown length."""
        return False


class SndfileReader(AudioReader):
    """Audio that libsndfile decodes from `file`."""

    def __init__(self, file: GuardedFile) -> None:
        self._file = file
        # Reading from a descriptor avoids a callback to Python for each read.
        raw = getattr(file.file, "raw", None)
        self._raw = raw if type(raw) is io.FileIO else None
        self._raw_offset = self._raw.tell() if self._raw else 0
        (self._raw or file).seek(0)
        try:
            self._decoder = _ForwardOnlySoundFile(
                os.dup(self._raw.fileno()) if self._raw else file, "r"
            )
        except soundfile.LibsndfileError as error:
            self._restore_raw_offset()
            raise UnsupportedFileError(error.error_string) from error
        try:
            super().__init__(self._decoder.samplerate, self._decoder.channels)
        except AudioError:
            self.close()
            raise

    def skip_to(self, position: int) -> None:
        """Seek in uncompressed WAV. In FLAC, a seek into damage would lose the rest of the file."""
        decoder = self._decoder
        if decoder.format != "FLAC" and decoder.subtype.startswith(("PCM", "FLOAT", "DOUBLE")):
            self.position = decoder.seek(min(position, decoder.frames))

    def _decode(self) -> Iterator[FloatArray]:
        decoder, failed = self._decoder, False
        dtype = np.int16 if decoder.subtype == "PCM_16" else np.float32
        while not failed and self.position < decoder.frames:
            size = min(BLOCK_SIZE // self.channel_count, decoder.frames - self.position)
            block = np.empty((size, self.channel_count), dtype)
            try:
                block = decoder.read(out=block)
            except soundfile.LibsndfileError:
                block = block[: max(0, decoder.tell() - self.position)]
                failed = True
            self._file.check_io()
            if not len(block):
                break
            yield convert_to_float32(block.T)
        unread_bytes = self._file.size - (self._raw or self._file).tell()
        if failed or self.position < decoder.frames < UNKNOWN_LENGTH:
            self._check_storage()
            self._mark_truncated()
        elif decoder.format == "FLAC" and unread_bytes > MAX_TRAILING_TAG_BYTES:
            duration_s = self.position / self.sample_rate
            self.damage = f"its header ends it at {duration_s:.2f} s, but the file goes on"

    def _check_storage(self) -> None:
        """Raise if reading fails, which libsndfile takes for the end of the file."""
        try:
            if self._raw:
                self._raw.read(1)
        except OSError as error:
            raise create_read_error(error) from error

    def _restore_raw_offset(self) -> None:
        """The buffered file shares its offset with the descriptor, and caches it."""
        if self._raw:
            self._raw.seek(self._raw_offset)

    def close(self) -> None:
        """Release the decoder."""
        self._decoder.close()
        self._restore_raw_offset()
