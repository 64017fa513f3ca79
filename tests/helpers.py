"""Audio with known answers, and a way to run the command."""

import contextlib
import csv
import io
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import av
import click
import numpy as np
import soundfile
from click.testing import CliRunner

from roomear.cli import run_command

ROOT = Path(__file__).parent.parent
EXAMPLES, DATA = ROOT / "examples", ROOT / "tests/data"
RATE = 16_000
COMMAND = [sys.executable, "-m", "roomear"]


@cache
def load_example(name="office"):
    """Twenty seconds of speech: in an office, in a hall, or the dry voice."""
    audio = soundfile.read(EXAMPLES / f"{name}.flac", dtype="float32")[0]
    audio.flags.writeable = False
    return audio


def write_audio(path, audio, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(os.fsencode(path), audio, rate, **options)
    return path


def encode_audio(file, audio, codec, rate=RATE, *, video=False, **options):
    """Write 16 kHz audio with one of FFmpeg's encoders."""
    with av.open(str(file) if isinstance(file, Path) else file, "w", **options) as container:
        video_stream = container.add_stream("mpeg4", 1, width=32, height=32) if video else None
        audio_stream = container.add_stream(codec, rate, layout="mono")
        for _ in range(len(audio) // RATE + 3 if video_stream else 0):
            black = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), "rgb24")
            container.mux(video_stream.encode(black))
        frame = av.AudioFrame.from_ndarray(audio[None].copy(), "flt", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        container.mux(audio_stream.encode(frame) + audio_stream.encode(None))
    return file


def generate_decay(t60, rate=RATE, seconds=None, seed=0):
    """Exponentially decaying noise whose energy follows the closed form in every sample."""
    t = np.arange(int(rate * (seconds or 1.5 * t60))) / rate
    return np.random.default_rng(seed).choice([-1.0, 1.0], len(t)) * 10 ** (-3 * t / t60)


def compute_clarity_db(t60, seconds=0.05):
    return 10 * np.log10(10 ** (6 * seconds / t60) - 1)


def run_cli(*arguments, status=0, cwd=".", input=None):
    """Run the command in this process. It must exit with `status`."""

    @click.command()
    def invoke():
        run_command([str(argument) for argument in arguments])

    with contextlib.chdir(cwd):
        result = CliRunner().invoke(invoke, input=input, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def run_cli_process(*arguments, status=0, **options):
    """Run the command in a subprocess. It must exit with `status` and print no traceback."""
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, timeout=240, **options
    )
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    assert "Traceback" not in result.stderr, result.stderr
    assert result.returncode == status, result.stderr
    return result


def read_csv_rows(source):
    """The rows of a CSV file, or of what a command printed."""
    text = source.read_text("utf-8") if isinstance(source, Path) else source.stdout
    return list(csv.DictReader(io.StringIO(text, newline="")))


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path


def write_word_corpus(directory, count, seed):
    """A Kaldi directory of random strings of six words."""
    words = {f.stem: soundfile.read(f)[0] for f in sorted((DATA / "words").iterdir())}
    rng, transcripts = np.random.default_rng(seed), {}
    for k in range(count):
        transcripts[key := f"s{k % 5}-{k:02}"] = rng.choice(list(words), rng.integers(2, 5))
        parts = [np.pad(words[word], rng.integers(400, 2400)) for word in transcripts[key]]
        audio = np.concatenate(parts)
        write_audio(directory / f"audio/{key}.flac", audio + rng.normal(0, 3e-4, len(audio)))
    write_lines(directory / "wav.scp", (f"{key} audio/{key}.flac" for key in sorted(transcripts)))
    write_lines(
        directory / "text", (f"{key} {' '.join(transcripts[key])}" for key in sorted(transcripts))
    )
    write_lines(directory / "utt2spk", (f"{key} {key[:2]}" for key in sorted(transcripts)))
    return directory
