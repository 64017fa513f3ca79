import io

import av
import numpy as np
import pytest
import soundfile
import soxr
from helpers import RATE, encode_audio, load_example, write_audio, write_lines

import roomear
from roomear.audio import open_audio
from roomear.inference.estimator import get_default_estimator

CLIP = load_example()[: 3 * RATE]
ENCODERS = {
    "a.mp3": ("libmp3lame", 22_050),
    "a.m4a": ("aac", 16_000),
    "a.opus": ("libopus", 48_000),
    "a.webm": ("libopus", 16_000),
    "a.avi": ("mp2", 16_000),
    "g722.wav": ("g722", 16_000),
    "g726.wav": ("g726", 8000),
}


def write_clip(path, samples=CLIP):
    if path.name in ENCODERS:
        return encode_audio(path, samples, *ENCODERS[path.name])
    return write_audio(path, samples)


def decode(source):
    """Return the first channel at 16 kHz, and the reader's description of any damage."""
    with open_audio(source) as reader:
        return soxr.resample(reader.read()[0], reader.sample_rate, RATE), reader.damage


def assert_decodes_to_clip(source):
    samples, damage = decode(source)
    assert damage == ""
    assert len(samples) == pytest.approx(len(CLIP), abs=0.1 * RATE)
    lags = np.fft.irfft(np.fft.rfft(samples, 1 << 16) * np.fft.rfft(CLIP, 1 << 16).conj())
    assert lags.max() == pytest.approx(CLIP @ CLIP, rel=0.2)
    assert samples @ samples == pytest.approx(CLIP @ CLIP, rel=0.2)


def mux_samples(container, stream, samples):
    frame = av.AudioFrame.from_ndarray(samples[None].copy(), "flt", "mono")
    frame.sample_rate, frame.pts = RATE, 0
    container.mux(stream.encode(frame) + stream.encode(None))


@pytest.mark.parametrize(
    ("name", "container", "subtype", "sample_rate"),
    [
        ("a.wav", "WAV", "PCM_24", 192_000),
        ("a.wav", "WAV", "DOUBLE", 44_100),
        ("a.wav", "WAV", "PCM_U8", 16_000),
        ("a.wav", "WAV", "ULAW", 8000),
        ("a.wav", "WAV", "GSM610", 8000),
        ("a.wav", "RF64", "PCM_32", 16_000),
        ("a.flac", "FLAC", "PCM_24", 96_000),
        ("a.ogg", "OGG", "VORBIS", 16_000),
        ("a.sph", "NIST", "PCM_16", 16_000),
        ("a.aiff", "AIFF", "PCM_16", 22_050),
        ("a.w64", "W64", "PCM_16", 16_000),
        ("a.caf", "CAF", "PCM_16", 16_000),
        ("a.au", "AU", "PCM_16", 16_000),
        ("really-flac.mp3", "FLAC", "PCM_16", 16_000),
    ],
)
def test_containers_rates_and_sample_types(tmp_path, name, container, subtype, sample_rate):
    samples, options = soxr.resample(CLIP, RATE, sample_rate), {"format": container}
    assert_decodes_to_clip(
        write_audio(tmp_path / name, samples, sample_rate, subtype=subtype, **options)
    )


@pytest.mark.parametrize("name", ENCODERS)
def test_lossy_codecs(tmp_path, name):
    assert_decodes_to_clip(write_clip(tmp_path / name))


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "aac"), ("a.mkv", "flac"), ("a.avi", "pcm_s16le")]
)
def test_video_that_outlasts_its_audio(tmp_path, name, codec):
    assert_decodes_to_clip(encode_audio(tmp_path / name, CLIP, codec, video=True))


def test_default_audio_track_is_decoded():
    with av.open(file := io.BytesIO(), "w", format="matroska") as container:
        first, second = (container.add_stream("flac", RATE, layout="mono") for _ in range(2))
        second.disposition = av.stream.Disposition.default
        mux_samples(container, first, 0 * CLIP)
        mux_samples(container, second, CLIP)
    assert_decodes_to_clip(file)


@pytest.mark.parametrize(
    ("container_format", "codec", "formats"),
    [
        ("mp3", "libmp3lame", [(44_100, "mono"), (22_050, "mono")]),
        ("mp3", "libmp3lame", [(16_000, "stereo"), (16_000, "mono"), (16_000, "stereo")]),
        ("adts", "aac", [(16_000, "mono"), (24_000, "stereo")]),
        ("ogg", "libopus", [(48_000, "mono"), (48_000, "stereo"), (48_000, "mono")]),
        ("ogg", "libopus", [(48_000, "mono"), (48_000, "mono")]),
    ],
)
def test_rate_or_layout_changes_midway(container_format, codec, formats):
    content = b""
    for sample_rate, layout in formats:
        with av.open(file := io.BytesIO(), "w", format=container_format) as container:
            stream = container.add_stream(codec, sample_rate, layout=layout)
            mux_samples(container, stream, CLIP[RATE : 2 * RATE])
        content += file.getvalue()
    samples, damage = decode(content)
    assert damage == ""
    assert len(samples) / RATE == pytest.approx(len(formats), rel=0.15)
    assert all(part.std() > 0.4 * CLIP.std() for part in np.array_split(samples, len(formats)))


@pytest.mark.parametrize(
    ("container", "codec"),
    [
        ("wav", "pcm_s16le"),
        ("flac", "flac"),
        ("w64", "pcm_s16le"),
        ("caf", "pcm_s16le"),
        ("au", "pcm_s16be"),
        ("aiff", "pcm_s16be"),
        ("avi", "pcm_s16le"),
    ],
)
def test_unknown_length_as_written_to_pipe(container, codec):
    class Pipe:
        content = b""

        def write(self, data):
            self.content += data
            return len(data)

    assert_decodes_to_clip(encode_audio(Pipe(), CLIP, codec, format=container).content)


@pytest.mark.parametrize(
    "suffix",
    [
        "wav",
        "rf64",
        "w64",
        "caf",
        "au",
        "aiff",
        "nist",
        "flac",
        "ogg",
        "mp3",
        "opus",
        "webm",
        "avi",
    ],
)
def test_truncated_file_is_decoded_and_reported(tmp_path, suffix):
    content = write_clip(tmp_path / f"a.{suffix}").read_bytes()
    row = roomear.estimate(content[: len(content) * 7 // 10])
    assert row.status == "ok"
    assert 0.9 < row.end_s < 2.4
    assert "cut off" in row.message


class FailingFile(io.BytesIO):
    """Raises `error` on any read of the byte at `fraction` of the content, or else returns none."""

    def __init__(self, content, fraction, error):
        super().__init__(content)
        self.bad_offset, self.error = int(fraction * len(content)), error

    def read(self, size=-1):
        if not self.tell() <= self.bad_offset < self.tell() + size:
            return super().read(size)
        if self.error:
            raise self.error
        return b""


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.aiff", "a.mp3", "a.m4a", "a.opus"])
@pytest.mark.parametrize("fraction", [0, 0.6])
def test_io_failure_is_error_and_never_truncation(tmp_path, name, fraction):
    content = write_clip(tmp_path / name).read_bytes()
    for error in (OSError("HTTP 500 from http://ann:secret@host/a"), RuntimeError("reset"), None):
        (row,) = get_default_estimator().rows(FailingFile(content, fraction, error), window=1)
        assert row.status == "error"
        assert row.message.startswith("it cannot be read")
        assert "secret" not in row.message
    with pytest.raises(KeyboardInterrupt):
        roomear.estimate(FailingFile(content, fraction, KeyboardInterrupt()))


def test_unusable_file_gives_error_with_cause(tmp_path):
    write_audio(tmp_path / "inner.wav", CLIP)
    playlist = ["ffconcat version 1.0", "file inner.wav"]
    cases = {
        "empty": write_lines(tmp_path / "empty.wav", []),
        "not audio": write_lines(tmp_path / "text.wav", ["hello"] * 100),
        "No such file": tmp_path / "missing.wav",
        "NaN": write_audio(tmp_path / "nan.wav", np.full(RATE, np.nan), subtype="FLOAT"),
        "sample rate": write_audio(tmp_path / "slow.wav", CLIP, 1),
        "known format": write_lines(tmp_path / "list.mp3", playlist),
    }
    for cause, path in cases.items():
        row = roomear.estimate(path)
        assert (row.status, row.file, row.c50_db) == ("error", str(path), None)
        assert cause in row.message


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["wav", "rf64", "w64", "caf", "au", "flac", "ogg", "mp3", "m4a"])
def test_random_damage_never_raises(tmp_path, suffix):
    path, rng = write_clip(tmp_path / f"a.{suffix}", CLIP[:RATE]), np.random.default_rng(0)
    for _ in range(12):
        content = np.fromfile(path, np.uint8)
        content[rng.integers(rng.choice([60, len(content)]), size=4)] = rng.integers(256, size=4)
        row = roomear.estimate(content.tobytes())
        assert (row.c50_db is not None) == (row.status == "ok")
        assert row.status == "ok" or row.message


@pytest.mark.parametrize("container", ["WAV", "CAF"])
def test_both_decoders_keep_channel_order(container):
    samples = np.random.default_rng(0).uniform(-1, 1, (5000, 6)).astype(np.float32)
    soundfile.write(file := io.BytesIO(), samples, RATE, "FLOAT", format=container)
    with open_audio(file) as reader:
        np.testing.assert_array_equal(reader.read(), samples.T)
