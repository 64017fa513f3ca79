"""Kaldi data directories, and the commands in them."""

import math
from pathlib import Path

import numpy as np
import pytest
from helpers import RATE, write_audio

from roomear.manifests.formats import open_manifest
from roomear.manifests.reader import open_segment
from roomear.manifests.segment import Conversion

TABLES = {
    "wav.scp": ("r1 1.wav", "r2 2.wav"),
    "segments": ("u1 r1 0 1", "u2 r2 0.5 -1.000"),
    "utt2spk": ("u1 s1", "u2 s2"),
    "spk2utt": ("s1 u1", "s2 u2"),
    "text": ("u1 one", "u2 two  words"),
    "text.de": ("u1 eins", "u2 zwei"),
    "utt2emotion": ("u1 calm", "u2 sad"),
    "spk2age": ("s1 7", "s2 30"),
    "accents": ("s1 north", "s2 south"),
    "microphones": ("r1 array", "r2 headset"),
    "ref.rttm": ("SPEAKER r1 1 0 1", "SPEAKER r2 1 0 1"),
}


def test_copy_filters_every_table_by_its_key(corpus):
    corpus.write({f"data/{name}": "\n".join(lines) for name, lines in TABLES.items()})
    corpus.write(
        {"data/1.wav": 1, "data/2.wav": 2, "data/frame_shift": "0.01\n", "data/r.csv": "u2"}
    )
    assert [(s.start_s, s.end_s) for s in corpus.list("data")] == [(0, 1), (0.5, math.inf)]
    kept = corpus.select("data", "kept", [2], annotate=True)
    expected = {name: f"{lines[1]}\n" for name, lines in TABLES.items()} | {
        "wav.scp": f"r2 {Path('data/2.wav').resolve()}\n",
        "frame_shift": "0.01\n",
        "utt2c50_db": "u2 2.0\n",
    }
    assert {path.name: path.read_text() for path in kept.iterdir()} == expected


def test_copy_keeps_other_encodings_and_values_that_are_not_paths(corpus):
    tables = {"gloss": "u Café\n".encode("latin-1"), "label.scp": b"u calm\n"}
    corpus.write({f"a/{name}": content for name, content in tables.items()})
    corpus.write({"a/1.wav": 1, "a/wav.scp": "u 1.wav"})
    kept = corpus.select("a", "b", [1])
    assert {name: (kept / name).read_bytes() for name in tables} == tables


def test_forced_copy_removes_the_tables_of_another_corpus(corpus):
    corpus.write({"a/1.wav": 1, "a/wav.scp": "u 1.wav", "b/segments": "x y 0 1", "b/notes": "mine"})
    kept = corpus.select("a", "b", [1], force=True)
    assert sorted(path.name for path in kept.iterdir()) == ["notes", "wav.scp"]


def test_invalid_line_costs_that_utterance_alone(corpus):
    segments = "u1 r1 0 1\nu2 r1 zero 1\nu3 r1\nu4 r2 0 1\nu5 r9 0 1\nu6 r1 0 -1"
    corpus.write({"1.wav": 1, "wav.scp": "r1 1.wav\nr2 1.wav\nr2 2.wav", "segments": segments})
    assert corpus.read_levels("wav.scp") == [1, None, None, None, None, 1]


@pytest.mark.parametrize(
    ("command", "channels", "conversion"),
    [
        ("flac -cds 'a b.flac'", None, None),
        ("cat a\\ b.flac", None, None),
        ("/opt/sph2pipe -f wav -p -c 2 a.sph", (1,), None),
        ("sox a.mp3 -t wav -r 8k -b 16 -", None, Conversion(None, (8000,))),
        ("sox -t wav a.wav -t wav -c1 - remix 2", (1,), None),
        ("sox a.wav -t wav -c 1 -", None, Conversion(())),
        ("sox a.wav -t wav - remix 1,3 rate -v 8000", None, Conversion((0, 2), (8000,))),
        ("ffmpeg -v 8 -i a.m4a -ac 1 -f wav -acodec pcm_s16le - 2>/dev/null", None, Conversion(())),
        ("ffmpeg -i a.m4a -af 'pan=mono|c0=c1' -f wav pipe:1", (1,), None),
        ("flac -c -d a.flac | sox -t wav - -t wav - channels 1", None, Conversion(())),
    ],
)
def test_conversion_command_is_interpreted_and_relocated(corpus, command, channels, conversion):

    corpus.write({"data/wav.scp": f"u {command} |"})
    (segment,) = corpus.list("data")
    assert (segment.error, segment.channels, segment.conversion) == (None, channels, conversion)
    assert segment.file.startswith("data/a")
    open_manifest("data").write_subset("kept", {0})
    (copy,) = corpus.list("kept")
    assert (copy.file, copy.conversion) == (str(Path(segment.file).resolve()), conversion)


@pytest.mark.parametrize(
    "command",
    [
        "sox a.wav -t wav - speed 0.9",
        "sox a.wav b.wav -t wav -",
        "sox -v 0.5 a.wav -t wav -",
        "sph2pipe -t 1:2 a.sph",
        "ffmpeg -i a.wav -ss 5 -f wav -",
        "flac -c -d a.flac; touch ran",
        "flac -c -d a.flac | sox - -t wav - reverb",
        "flac -c -d $(touch ran)",
        "touch ran",
        "curl -u ann:secret https://host.invalid/a.wav",
    ],
)
def test_other_command_is_an_error_and_never_runs(corpus, command):
    corpus.write({"wav.scp": f"u {command} |"})
    (segment,) = corpus.list("wav.scp")
    assert "never run" in segment.error
    assert "secret" not in repr(segment)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("command", "dtype"),
    [
        ("sox -t raw -r 8000 -e signed -b 16 -c 2 a.pcm -t wav -", "<i2"),
        ("sox -r 8k -e signed-integer -b 16 -B -c 2 -t raw a.pcm -t wav -", ">i2"),
        ("ffmpeg -f s16le -ar 8000 -ac 2 -i a.pcm -f wav -", "<i2"),
    ],
)
def test_raw_samples_are_read_in_the_stated_format(corpus, command, dtype):
    samples = np.arange(-1000, 1000).reshape(-1, 2)
    corpus.write({"a.pcm": samples.astype(dtype).tobytes(), "wav.scp": f"u {command} |"})
    with open_segment(corpus.list("wav.scp")[0]) as reader:
        assert reader.sample_rate == 8000
        np.testing.assert_array_equal(reader.read().T * 32768, samples)


def test_downmix_and_resampling_are_applied(corpus, tmp_path):
    phase = 2 * np.pi * np.arange(40 * RATE) / RATE
    write_audio(tmp_path / "a.wav", np.c_[np.sin(500 * phase), np.sin(6000 * phase)] / 2)
    corpus.write({"wav.scp": "r sox a.wav -c 1 -r 8000 -t wav - |", "segments": "u r 1 39"})
    with open_segment(corpus.list("wav.scp")[0]) as reader:
        expected = np.sin(500 * phase[None, RATE : 39 * RATE : 2]) / 4
        np.testing.assert_allclose(reader.read(), expected, atol=1e-3)
