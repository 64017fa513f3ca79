"""NIST SPHERE files with Shorten compression."""

import io

import numpy as np
import pytest
import soundfile

from roomear.audio import AudioError, open_audio

BLOCK_SIZE = 256
CODES = np.random.default_rng(0).integers(256, size=(32 * BLOCK_SIZE, 2))
SAMPLES = soundfile.read(
    io.BytesIO(CODES.astype(np.uint8)), samplerate=8000, channels=2, subtype="ULAW", format="RAW"
)[0]
# Shorten's sample type, the header's coding, and the values in the stream.
ENCODINGS = [
    (5, "pcm", (SAMPLES * 32768).astype(int)),
    (8, "ulaw", np.where(CODES < 128, CODES - 128, 255 - CODES)),
    (0, "ulaw", np.where(CODES < 128, (CODES + 1) % 128 - 128, 255 - CODES)),
]


def encode_rice(value, bit_count):
    return "0" * (value >> bit_count) + format(value % (1 << bit_count) | 1 << bit_count, "b")


def encode_sphere(sample_type, coding, values):
    """Return a stereo file with a Shorten 2 stream that uses no prediction."""
    codes = []
    for field in (sample_type, 2, BLOCK_SIZE, 0, 0, 0):
        codes += [encode_rice(field.bit_length(), 2), encode_rice(field, field.bit_length())]
    for block in values.reshape(-1, BLOCK_SIZE, 2).transpose(0, 2, 1).reshape(-1, BLOCK_SIZE):
        codes += [encode_rice(0, 2), encode_rice(13, 3)]  # the command, and the residual's width
        codes += [encode_rice(2 * x if x >= 0 else -2 * x - 1, 14) for x in block.tolist()]
    bits = "".join(codes) + encode_rice(4, 2)  # the command that ends the stream
    bits += "0" * (-len(bits) % 32)
    coding += ",embedded-shorten-v2.00"
    width, byte_format = (2, "-s2 01") if sample_type == 5 else (1, "-s1 1")
    header = (
        f"NIST_1A\n   1024\nchannel_count -i 2\nsample_count -i {len(values)}\n"
        f"sample_rate -i 8000\nsample_n_bytes -i {width}\nsample_byte_format {byte_format}\n"
        f"sample_coding -s{len(coding)} {coding}\nend_head\n"
    )
    return header.encode().ljust(1024) + b"ajkg\x02" + int(bits, 2).to_bytes(len(bits) // 8)


@pytest.mark.parametrize("encoding", ENCODINGS, ids=lambda encoding: f"type{encoding[0]}")
def test_shorten_matches_libsndfile_and_reports_truncation(encoding):
    content = encode_sphere(*encoding)
    with open_audio(content) as reader:
        np.testing.assert_array_equal(reader.read(), SAMPLES.T)
        assert reader.damage == ""
    with open_audio(content[: len(content) // 2]) as reader:
        assert reader.read().size
        assert "cut off" in reader.damage


def test_unsupported_sample_type_is_error():
    content = encode_sphere(7, "ulaw", CODES[:BLOCK_SIZE])
    with pytest.raises(AudioError, match="unsupported sample type"), open_audio(content):
        pass
