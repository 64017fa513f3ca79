"""Decoding every other format, and the audio of videos, with FFmpeg."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, groupby
from typing import IO, Any

import av
import numpy as np

from roomear.audio import ogg
from roomear.audio.base import BLOCK_SIZE, AudioError, AudioReader, FloatArray, convert_to_float32
from roomear.audio.guarded_file import GuardedFile
from roomear.audio.headers import LengthStatus, is_mp3_shorter_than_stated

# Playlists and scripts, which would open other files or hosts, are excluded.
ALLOWED_FORMATS = (
    "wav,w64,flac,ogg,mp3,aac,mov,matroska,nistsphere,aiff,caf,au,wv,ape,tta,shn,amr,ac3,eac3,"
    "asf,avi,flv,mpeg,mpegts,mxf,voc,ircam"
)
# For other formats, FFmpeg estimates the duration from the bit rate or from the last packet.
FORMATS_WITH_DURATION = {"mov", "matroska", "nistsphere", "aiff", "flac", "wv", "ape", "tta"}
# These do not state an encoder's delay, so FFmpeg does not skip it.
FORMATS_WITHOUT_DELAY = {"aac", "mpegts", "flv", "avi"}
DURATION_TOLERANCE_S = 0.25


def _get_frame_format(frame: av.AudioFrame) -> tuple[str, str, int]:
    return frame.format.name, frame.layout.name, frame.sample_rate


class FfmpegReader(AudioReader):
    """The default audio track of a container, or else its first.

    Args:
        file: A file, or a pipe that is decoded as its data arrives.
        length_status: The result of `check_header`.
        block_size: The minimum number of samples per block, over all channels.
    """

    def __init__(
        self,
        file: GuardedFile | IO[bytes],
        length_status: LengthStatus = "valid",
        block_size: int = BLOCK_SIZE,
    ) -> None:
        self._input: Any = file
        self._file = file if isinstance(file, GuardedFile) else None
        self._is_truncated, self._block_size = length_status == "truncated", block_size
        self._options = {"format_whitelist": ALLOWED_FORMATS, "protocol_whitelist": "none"}
        if length_status == "unknown":
            self._options["ignore_length"] = "1"
        if not file.seekable():
            self._options |= {"probesize": "4096", "max_probe_packets": "1"}  # for low latency
        self._bad_packet_count, self._last_packet_end_s = 0, 0.0
        self._audio_offset: int | None = None
        self._open_container()
        self._frames = self._iterate_frames()
        self._first_frame = next(self._frames, None)
        if self._first_frame is None and self._bad_packet_count:
            raise AudioError("none of its audio can be decoded")
        source = self._first_frame or self._track.codec_context
        super().__init__(source.sample_rate, source.layout.nb_channels)
        # The first frame of AAC lacks its overlap, and holds only the codec's pre-echo.
        has_priming = (
            self._track.codec_context.name == "aac" and self._format_name in FORMATS_WITHOUT_DELAY
        )
        self._priming_count = self._first_frame.samples if has_priming and self._first_frame else 0

    def _open_container(self) -> None:
        if self._file:
            self._file.seek(0)
        try:
            self._container = av.open(self._input, "r", options=self._options)
        except (av.FFmpegError, OSError) as error:
            raise AudioError(
                "it is not audio in a known format, or its header is damaged"
            ) from error
        tracks = self._container.streams.audio
        if not tracks:
            raise AudioError("it has no audio track")
        self._format_name = self._container.format.name.partition(",")[0]
        defaults = (t for t in tracks if t.disposition & av.stream.Disposition.default)
        self._track = next(defaults, tracks[0])
        if self._track.codec_context is None:
            raise AudioError("its audio is in an unknown codec")

    def _iterate_frames(self) -> Iterator[av.AudioFrame]:
        """Decode to the end. FFmpeg stops at a chained Ogg stream with other parameters."""
        while True:
            last_packets = {}
            try:
                for packet in self._container.demux():
                    if packet.pts is not None:
                        last_packets[packet.stream_index] = packet
                    if packet.stream_index == self._track.index:
                        yield from self._decode_packet(packet)
            except av.FFmpegError, OSError:
                offset = max((packet.pos or 0 for packet in last_packets.values()), default=0)
                if self._open_chained_stream(offset):
                    continue
                self._is_truncated = True
            ends = (((p.pts or 0) + (p.duration or 0)) * p.time_base for p in last_packets.values())
            self._last_packet_end_s = float(max(ends, default=0))
            return

    def _decode_packet(self, packet: av.Packet[Any]) -> list[av.AudioFrame]:
        if self._audio_offset is None:
            self._audio_offset = packet.pos
        try:
            return list(self._track.decode(packet))
        except av.FFmpegError:
            # Concatenated files have tags between their frames.
            self._bad_packet_count += not bytes(packet).startswith((b"ID3", b"TAG", b"APET"))
            return []

    def _open_chained_stream(self, offset: int) -> bool:
        if not self._file or self._format_name != "ogg":
            return False
        if (start := ogg.find_next_stream(self._file, offset)) is None:
            return False
        self._file.origin += start
        previous = self._container
        try:
            self._open_container()
        except AudioError:
            return False
        previous.close()
        return True

    def _convert_frames(self, first: av.AudioFrame) -> Iterator[av.AudioFrame]:
        """Yield all frames with the sample format, layout and rate of the `first`."""
        for frame_format, frames in groupby(chain([first], self._frames), _get_frame_format):
            if frame_format == _get_frame_format(first):
                yield from frames
                continue
            resampler = av.AudioResampler(first.format, first.layout, first.sample_rate)
            for frame in frames:
                frame.pts = None
                yield from resampler.resample(frame)
            yield from resampler.resample(None)

    def _join_frames(self, first: av.AudioFrame) -> Iterator[av.AudioFrame]:
        fifo, time_base = av.AudioFifo(), Fraction(1, first.sample_rate)
        for frame in self._convert_frames(first):
            frame.pts, frame.time_base = None, time_base
            fifo.write(frame)
            if fifo.samples * self.channel_count >= self._block_size and (joined := fifo.read()):
                yield joined
        if joined := fifo.read():
            yield joined

    def _is_shorter_than_stated(self) -> bool:
        if self._format_name == "ogg":
            return self._file is not None and not ogg.has_last_page(self._file)
        # FFmpeg takes an MP3's duration from its header, unless more files are appended to it.
        has_duration = self._format_name in FORMATS_WITH_DURATION or (
            self._format_name == "mp3"
            and self._file is not None
            and is_mp3_shorter_than_stated(self._file, self._audio_offset or 0)
        )
        decoded_s = self.position / self.sample_rate
        # Packets of Shorten have no valid timestamps; in a video, the picture may last longer.
        end_s = decoded_s if self._format_name == "nistsphere" else self._last_packet_end_s
        stated_s = (self._container.duration or 0) / av.time_base
        return has_duration and stated_s > end_s + DURATION_TOLERANCE_S

    def _decode(self) -> Iterator[FloatArray]:
        for frame in self._join_frames(self._first_frame) if self._first_frame else ():
            samples: np.ndarray = frame.to_ndarray()
            if not frame.format.is_planar:
                samples = samples.reshape(-1, self.channel_count).T
            self._check_io()
            block = self._convert_samples(samples)
            block[:, : max(0, self._priming_count - self.position)] = 0
            yield block
        if self._is_truncated or self._is_shorter_than_stated():
            self._mark_truncated()
        elif self._bad_packet_count:
            self.damage = (
                f"the file is cut off or damaged: {self._bad_packet_count} packets were skipped"
            )
        self._check_io()

    def _convert_samples(self, samples: np.ndarray) -> FloatArray:
        return convert_to_float32(samples)

    def _check_io(self) -> None:
        if self._file:
            self._file.check_io()

    def close(self) -> None:
        """Release the decoder."""
        self._container.close()
