"""Signal chains that run on the CPU: lossy codecs, telephone bands and tempo changes."""

from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np
import soxr
from scipy import signal

from roomear.audio import SAMPLE_RATE, FloatArray

WSOLA_TOLERANCE = 128  # samples that a frame may shift to continue the waveform


class Codec(NamedTuple):
    """FFmpeg's names for a codec's encoder, decoder and sample format."""

    encoder: str
    decoder: str
    sample_format: str


CODECS = {
    "opus": Codec("libopus", "libopus", "flt"),
    "mp3": Codec("libmp3lame", "mp3float", "fltp"),
    "aac": Codec("aac", "aac", "fltp"),
}


def apply_codec(
    audio: FloatArray, codec: str, kbit_s: float, sample_rate: int = SAMPLE_RATE, **options: str
) -> FloatArray:
    """Encode and decode 16 kHz `audio`.

    Args:
        audio: Samples, shape (samples,).
        codec: A key of CODECS.
        kbit_s: The bit rate.
        sample_rate: The rate at which the codec runs.
        **options: The encoder's FFmpeg options.

    Returns:
        Samples of the same shape, aligned with `audio` within 5 ms.
    """
    names = CODECS[codec]
    encoder = av.AudioCodecContext.create(names.encoder, "w")
    decoder = av.AudioCodecContext.create(names.decoder, "r")
    assert isinstance(encoder, av.AudioCodecContext)
    assert isinstance(decoder, av.AudioCodecContext)
    encoder.sample_rate, encoder.layout, encoder.format = sample_rate, "mono", names.sample_format
    encoder.bit_rate = int(1000 * kbit_s)
    encoder.time_base = Fraction(1, sample_rate)
    encoder.options = {**options}
    encoder.open()
    decoder.sample_rate, decoder.layout, decoder.extradata = sample_rate, "mono", encoder.extradata
    scale = np.float32(2 * np.abs(audio).max() + 1e-12)
    padded = np.pad(soxr.resample(audio / scale, SAMPLE_RATE, sample_rate), (0, 2048))[None]
    frame = av.AudioFrame.from_ndarray(padded, names.sample_format, "mono")
    frame.sample_rate, frame.pts = sample_rate, 0
    packets = encoder.encode(frame) + encoder.encode(None)
    frames = [decoded for packet in packets for decoded in decoder.decode(packet)]
    output = np.concatenate([decoded.to_ndarray()[0] for decoded in frames])
    output = output / np.float32(32768) if output.dtype == np.int16 else output
    output = soxr.resample(output, frames[0].sample_rate, SAMPLE_RATE)
    return np.asarray(output[: len(audio)] * scale, np.float32)


def limit_bandwidth(audio: FloatArray, sample_rate: float) -> FloatArray:
    """Resample 16 kHz `audio` to `sample_rate` and back."""
    output = soxr.resample(soxr.resample(audio, SAMPLE_RATE, sample_rate), sample_rate, SAMPLE_RATE)
    return np.asarray(np.pad(output, (0, 8))[: len(audio)])


def apply_telephone_band(audio: FloatArray) -> FloatArray:
    """Keep 300 to 3400 Hz of 16 kHz `audio`, through a sample rate of 8 kHz."""
    band_pass = signal.butter(4, [300, 3400], "band", fs=SAMPLE_RATE, output="sos")
    return limit_bandwidth(signal.sosfilt(band_pass, audio).astype(np.float32), 8000)


def change_tempo(components: FloatArray, tempo: float, hop_length: int) -> FloatArray:
    """Change the tempo at constant pitch by waveform-similarity overlap-add (WSOLA).

    Args:
        components: The signals of one mixture, shape (components, samples). All get the frame
            offsets that suit their sum.
        tempo: The speed factor. Above one, the input repeats to fill the output.
        hop_length: Samples between output frames, which are twice as long.

    Returns:
        Signals of the same shape.
    """
    length, frame_length = components.shape[1], 2 * hop_length
    source = np.pad(components, ((0, 0), (0, int(length * tempo) + 4 * frame_length)), "wrap")
    mixture = source.sum(0)
    window = signal.get_window("hann", frame_length).astype(np.float32)
    output = np.zeros((len(components), length + frame_length), np.float32)
    start = 0
    for offset in range(0, length, hop_length):
        continuation = mixture[start + hop_length :][:frame_length]
        earliest = max(0, int(offset * tempo) - WSOLA_TOLERANCE)
        candidates = mixture[earliest:][: frame_length + 2 * WSOLA_TOLERANCE]
        start = earliest + int(np.correlate(candidates, continuation).argmax())
        output[:, offset : offset + frame_length] += source[:, start:][:, :frame_length] * window
    return output[:, :length]
