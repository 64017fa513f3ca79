"""Checking the length that a container's header states against the size of the file.

Programs that write to a pipe cannot know the length, a recorder that crashes leaves a stale one,
and in WAV it wraps around at 4 GB. Decoders trust it, and none reports a file that ends early.
"""

import re
import struct
from collections.abc import Sequence
from typing import Literal, NamedTuple

from roomear.audio.guarded_file import GuardedFile

type LengthStatus = Literal["valid", "unknown", "truncated"]

PLACEHOLDER_LENGTHS = (
    range(0x7EFF0000, 0x7F001000),
    range(0x7FFF0000, 0x80001000),
    range(0xFFFF0000, 1 << 32),
    range(1 << 62, 1 << 64),
)
AU_UNKNOWN_LENGTH = b"\xff" * 4
UNCOMPRESSED_FORMAT_TAGS = (1, 3, 0xFFFE)
MAX_CHUNK_COUNT = 1000
MAX_PADDING_BYTES = 4096  # after the samples
MAX_HEADER_BYTES = 80  # some writers include the header in the length of the samples
MAX_MP3_FRAME_BYTES = 2881
_MP3_BYTE_COUNT = re.compile(rb"(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f].{4}(.{4})", re.DOTALL)
_TAG = re.compile(rb"\0?(?:ID3|TAG|APET)")
_CHUNK_ID = re.compile(rb"(?!RIFF)[ -~]{4}$|.{16}", re.DOTALL)


class _ChunkLayout(NamedTuple):
    first_offset: int
    chunk_header: struct.Struct  # the chunk's identifier and its length
    alignment: int
    data_id: bytes = b"data"
    included_bytes: int = 0  # of the chunk's header in its length


_RIFF = _ChunkLayout(12, struct.Struct("<4sI"), 2)
_LAYOUTS = (
    (re.compile(rb"(?:RIFF|RF64|BW64)....WAVE", re.DOTALL), _RIFF),
    (re.compile(rb"RIFX....WAVE", re.DOTALL), _ChunkLayout(12, struct.Struct(">4sI"), 2)),
    (re.compile(rb"FORM....AIF", re.DOTALL), _ChunkLayout(12, struct.Struct(">4sI"), 2, b"SSND")),
    (re.compile(rb"riff"), _ChunkLayout(40, struct.Struct("<16sQ"), 8, included_bytes=24)),
    (re.compile(rb"caff"), _ChunkLayout(8, struct.Struct(">4sQ"), 1)),
)


class HeaderCheck(NamedTuple):
    """The result of `check_header`.

    Attributes:
        length_status: Whether the stated length of the samples agrees with the file.
        warning: A description of any inconsistency in the sample format.
        patches: Offsets, each with bytes that correct an unknown length there. WAV gets none,
            because its length may not fit.
    """

    length_status: LengthStatus = "valid"
    warning: str = ""
    patches: Sequence[tuple[int, bytes]] = ()


def _check_length(length: int, end: int, file_size: int) -> LengthStatus:
    if end <= file_size + MAX_HEADER_BYTES:
        return "valid"
    return "unknown" if any(length in values for values in PLACEHOLDER_LENGTHS) else "truncated"


def _has_samples_after(file: GuardedFile, end: int, layout: _ChunkLayout) -> bool:
    """Return whether more than padding follows `end`, and is neither a tag nor a chunk."""
    if file.size - end <= MAX_PADDING_BYTES:
        return False
    following = file.read_at(end, 32).ljust(32, b"\0")
    headers = (layout.chunk_header.unpack_from(following, k) for k in (0, -end % layout.alignment))
    return not _TAG.match(following) and not any(
        _CHUNK_ID.match(chunk_id) and layout.included_bytes <= length <= file.size - end
        for chunk_id, length in headers
    )


def _check_wav_format(fields: bytes) -> str:
    tag, channels, rate, byte_rate, _, bits = struct.unpack("<HHIIHH", fields.ljust(16, b"\0"))
    if tag not in UNCOMPRESSED_FORMAT_TAGS or byte_rate in (0, rate * channels * -(-bits // 8)):
        return ""
    return (
        f"its header may be wrong: {channels} channel(s) of {bits} bits at {rate} Hz were read, "
        f"which do not make the stated {byte_rate} bytes a second"
    )


def _check_chunks(file: GuardedFile, layout: _ChunkLayout) -> HeaderCheck:
    end, warning, long_length = layout.first_offset, "", None
    for _ in range(MAX_CHUNK_COUNT):
        start = end + -end % layout.alignment
        header = file.read_at(start, layout.chunk_header.size)
        if len(header) < layout.chunk_header.size:
            break
        chunk_id, length = layout.chunk_header.unpack(header)
        body = start + len(header) - layout.included_bytes
        if layout is _RIFF and chunk_id == b"fmt ":
            warning = _check_wav_format(file.read(16))
        elif chunk_id == b"ds64":  # RF64 states the length of the samples here
            long_length = int.from_bytes(file.read(16)[8:], "little")
        elif chunk_id.startswith(layout.data_id):
            length = length if long_length is None else long_length
            status = _check_length(length, body + length, file.size)
            if status == "valid" and _has_samples_after(file, body + length, layout):
                status = "unknown"
            if status != "unknown" or layout is _RIFF or file.size >> 32:
                return HeaderCheck(status, warning)
            patches = [(start, layout.chunk_header.pack(chunk_id, file.size - body))]
            if chunk_id == b"SSND":  # AIFF's outer chunk needs its length too
                patches.append((4, struct.pack(">I", file.size - 8)))
            return HeaderCheck(status, warning, patches)
        end = body + length
    return HeaderCheck()  # the decoder reports what is wrong


def _check_avi(file: GuardedFile) -> HeaderCheck:
    """An AVI file is a sequence of RIFF chunks of up to 2 GB."""
    end = 0
    for _ in range(MAX_CHUNK_COUNT):
        header = file.read_at(end, 8)
        if not header.startswith(b"RIFF"):
            break
        length = int.from_bytes(header[4:], "little")
        end += 8 + length + length % 2
        if _check_length(length, end, file.size) == "truncated":
            return HeaderCheck("truncated")
    return HeaderCheck()


def is_mp3_shorter_than_stated(file: GuardedFile, audio_offset: int) -> bool:
    """Return whether the Xing header before `audio_offset` counts more bytes than `file` has."""
    start = max(0, audio_offset - MAX_MP3_FRAME_BYTES)
    match = _MP3_BYTE_COUNT.search(file.read_at(start, audio_offset - start))
    return match is not None and int.from_bytes(match[1]) > file.size - start - match.start()


def check_header(file: GuardedFile, head: bytes) -> HeaderCheck:
    """Check a WAV, RF64, W64, AIFF, CAF, AU or AVI `file`, whose first 12 bytes are `head`.

    Any other format passes.
    """
    if head.startswith(b".snd"):
        offset, length = struct.unpack(">4xII", head.ljust(12, b"\0"))
        status = _check_length(length, offset + length, file.size)
        return HeaderCheck(status, patches=() if length else [(8, AU_UNKNOWN_LENGTH)])
    if head.startswith(b"RIFF") and head.endswith(b"AVI "):
        return _check_avi(file)
    layout = next((layout for magic, layout in _LAYOUTS if magic.match(head)), None)
    return _check_chunks(file, layout) if layout else HeaderCheck()
