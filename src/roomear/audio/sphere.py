"""NIST SPHERE files with Shorten-compressed mu-law samples, such as Switchboard's and Fisher's.

FFmpeg decodes Shorten for linear samples only. Shorten stores mu-law samples as their signed rank,
so the stream is relabeled as 16-bit PCM, and the decoded ranks are expanded afterwards.
"""

import io
import re

import numpy as np

from roomear.audio.base import AudioError, FloatArray
from roomear.audio.ffmpeg import FfmpegReader
from roomear.audio.guarded_file import GuardedFile

HEADER_BYTES = 1024
SHORTEN_MAGIC = b"ajkg"
_MULAW_CODING = re.compile(rb"sample_coding -s\d+ (?:ulaw|mu-law),embedded-shorten")
# The Rice codes of a stream's first field, its sample type.
_PCM16_TYPE = "1111101"
_MULAW_TYPE = "1001"  # type 0, which has no rank for negative zero
_MULAW_WITH_NEGATIVE_ZERO_TYPE = "010011000"  # type 8


def is_mulaw_shorten(file: GuardedFile) -> bool:
    """Return whether the SPHERE header of `file` declares Shorten-compressed mu-law samples."""
    return bool(_MULAW_CODING.search(file.read_at(0, HEADER_BYTES)))


def _relabel_as_pcm(stream: bytes) -> tuple[bytes, bool]:
    """Return a Shorten bit stream with the 16-bit PCM type, and whether it has a negative zero."""
    first_bits = format(int.from_bytes(stream[:2]), "016b")
    old_type = next(
        filter(first_bits.startswith, (_MULAW_TYPE, _MULAW_WITH_NEGATIVE_ZERO_TYPE)), ""
    )
    if not old_type or len(stream) < 2:
        raise AudioError("its Shorten stream is damaged or has an unsupported sample type")
    bit_count = 8 * len(stream) - len(old_type)
    bits = int(_PCM16_TYPE, 2) << bit_count | int.from_bytes(stream) & ((1 << bit_count) - 1)
    byte_count = len(stream) + 4
    relabeled = (bits << 8 * byte_count - bit_count - len(_PCM16_TYPE)).to_bytes(byte_count)
    return relabeled, old_type == _MULAW_WITH_NEGATIVE_ZERO_TYPE


class MulawShortenReader(FfmpegReader):
    """The audio of a `file` for which `is_mulaw_shorten` holds. The file is held in memory."""

    def __init__(self, file: GuardedFile) -> None:
        header, magic, rest = file.read_at(0).partition(SHORTEN_MAGIC)
        stream, has_negative_zero = _relabel_as_pcm(rest[1:])
        header = _MULAW_CODING.sub(b"sample_coding -s26 pcm,embedded-shorten", header).ljust(
            len(header)
        )
        ranks = np.arange(-128, 128)
        codes = np.where(ranks < 0, -ranks - has_negative_zero, ranks) % 128
        magnitudes = ((2 * (codes % 16) + 33) << (codes // 16)) - 33  # ITU-T G.711
        self._amplitudes = (np.sign(ranks) * magnitudes / 8192).astype(np.float32)
        super().__init__(GuardedFile(io.BytesIO(header + magic + rest[:1] + stream)))

    def _convert_samples(self, samples: np.ndarray) -> FloatArray:
        return np.asarray(self._amplitudes.take(samples.astype(np.intp) + 128, mode="clip"))
