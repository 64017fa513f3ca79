"""Headers whose length or sample format disagrees with the file."""

import struct

import numpy as np
import pytest
from helpers import RATE, load_example, write_audio

import roomear
from roomear.audio import open_audio

CLIP = load_example()[: 2 * RATE]
# Offsets in a plain WAV file.
RIFF_SIZE = 4
CHANNEL_COUNT = 22
SAMPLE_RATE = 24
DATA_SIZE = 40


def write_patched(path, changes, field_format="<I"):
    content = bytearray(write_audio(path, CLIP).read_bytes())
    for offset, value in changes.items():
        struct.pack_into(field_format, content, offset, value)
    return bytes(content)


def assert_decodes_whole(content):
    with open_audio(content) as reader:
        np.testing.assert_array_equal(reader.read()[0], CLIP)
        assert reader.damage == ""


@pytest.mark.parametrize(
    "changes",
    [
        {RIFF_SIZE: 36, DATA_SIZE: 0},
        {RIFF_SIZE: 0, DATA_SIZE: 0},
        {RIFF_SIZE: 0x7FFFF024, DATA_SIZE: 0x7FFFF000},
        {RIFF_SIZE: 32_036, DATA_SIZE: 32_000},
        {RIFF_SIZE: 32_036},
        {DATA_SIZE: 0},
        {DATA_SIZE: 9000},
        {DATA_SIZE: 2 * len(CLIP) + 44},
    ],
)
def test_wav_with_stale_length_is_decoded_whole(tmp_path, changes):
    assert_decodes_whole(write_patched(tmp_path / "a.wav", changes))


@pytest.mark.parametrize("sample_bytes", [0, 9000])
@pytest.mark.parametrize(
    ("suffix", "marker", "distance", "field_format", "header_bytes"),
    [
        ("rf64", b"ds64", 16, "<Q", 0),
        ("w64", b"data", 16, "<Q", 24),
        ("caf", b"data", 4, ">Q", 4),
        ("aiff", b"SSND", 4, ">I", 8),
        ("au", b".snd", 8, ">I", 0),
    ],
)
def test_other_containers_with_stale_length_are_decoded_whole(
    tmp_path, sample_bytes, suffix, marker, distance, field_format, header_bytes
):
    path = tmp_path / f"a.{suffix}"
    offset = write_patched(path, {}).index(marker) + distance
    assert_decodes_whole(write_patched(path, {offset: header_bytes + sample_bytes}, field_format))


@pytest.mark.parametrize("suffix", ["wav", "rf64"])
@pytest.mark.parametrize("start", [b"LIST" + struct.pack("<I", 20_000), b"ID3\3\0\0\0\1"])
def test_metadata_after_samples_is_not_decoded(tmp_path, suffix, start):
    assert_decodes_whole(write_patched(tmp_path / f"a.{suffix}", {}) + start + b"x" * 20_000)


@pytest.mark.parametrize(
    ("name", "changes", "field_format", "cause"),
    [
        ("a.wav", {DATA_SIZE: 10**9}, "<I", "cut off"),
        ("a.wav", {SAMPLE_RATE: 48_000}, "<I", "header may be wrong"),
        ("a.wav", {CHANNEL_COUNT: 2}, "<H", "header may be wrong"),
        ("a.wav", {SAMPLE_RATE: 2**31 - 1}, "<I", "is outside"),
        ("a.flac", {22: RATE // 10}, ">I", "header ends it at 0.10 s"),
        ("a.flac", {22: 2**32 - 1}, ">I", "cut off"),
    ],
)
def test_invalid_header_sets_message(tmp_path, name, changes, field_format, cause):
    path = tmp_path / f"invalid-{name}"
    path.write_bytes(write_patched(tmp_path / name, changes, field_format))
    assert cause in roomear.estimate(path).message
    assert cause in roomear.estimate(path.read_bytes()).message
