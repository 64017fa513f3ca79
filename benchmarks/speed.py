"""Time every way of estimating, on one core, beside a baseline. Linux only.

    python benchmarks/speed.py LONG PAPER BASELINE

LONG and PAPER are directories of 20 s clips and of single sentences. BASELINE is a script that
takes clip durations in seconds and prints, as JSON, the real-time factors of Brouhaha's network.
"""

import json
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

from timing import ROOMEAR, measure_command, pin_cores

pin_cores(1)  # before NumPy starts its threads

import numpy as np  # noqa: E402
import soundfile  # noqa: E402

import roomear  # noqa: E402
from roomear.audio import SAMPLE_RATE, load_audio, resample  # noqa: E402


def time_estimate(*inputs: Path, model: str = "default", jobs: int = 1, runs: int = 2) -> float:
    """Return the shortest wall time of the whole command, writing to a new file each time."""
    times_s = []
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as directory:
            options = "--model", model, "--jobs", jobs, "-o", Path(directory, "results.csv")
            times_s.append(measure_command(*ROOMEAR, "estimate", *inputs, *options).wall_s)
    return min(times_s)


def stream_audio(audio: np.ndarray) -> None:
    """Push `audio` to a `Stream` in blocks of 20 ms."""
    stream = roomear.Stream(SAMPLE_RATE)
    for block in audio.reshape(-1, SAMPLE_RATE // 50):
        stream.push(block)
    stream.estimate()


def main(long: Path, paper: Path, baseline: Path, scratch: Path) -> None:
    """Print one line for each measurement."""
    files = {directory: sorted(directory.glob("*.flac")) for directory in (long, paper)}
    for directory, clip_s in (long, "20"), (paper, "4"):
        baseline_speed = json.loads(subprocess.check_output([sys.executable, baseline, clip_s]))
        duration_s = sum(soundfile.info(file).duration for file in files[directory])
        for model, runs in ("default", 2), ("large", 1):
            speed = duration_s / time_estimate(directory, model=model, runs=runs)
            print(
                f"{directory.name}, {model}: {speed:.0f}x real time, "
                f"{speed / baseline_speed[clip_s]:.1f}x the baseline's {baseline_speed[clip_s]}"
            )
    print(f"one short file, cold: {time_estimate(files[paper][0], runs=7):.2f} s")

    clips = [load_audio(file) for file in files[long][:20]]
    audio = np.concatenate(clips)
    soundfile.write(mp3 := scratch / "a.mp3", resample(audio, SAMPLE_RATE, 48_000), 48_000)
    calls: dict[str, Callable[[], object]] = {
        "arrays": partial(roomear.Estimator().estimate_many, clips, SAMPLE_RATE, jobs=1),
        "Stream": partial(stream_audio, audio),
        "48 kHz MP3": partial(roomear.estimate, mp3),
    }
    for name, call in calls.items():
        seconds = min(timeit.repeat(call, number=1, repeat=2))
        print(f"{name}, in Python: {len(audio) / SAMPLE_RATE / seconds:.0f}x real time")

    copies = [scratch / f"copy{index}" for index in range(2)]
    for copy in copies:
        copy.symlink_to(long)
    serial_s = time_estimate(*copies, runs=1)
    pin_cores(2)
    speedup = serial_s / time_estimate(*copies, jobs=2, runs=1)
    print(f"--jobs 2, on {serial_s:.0f} s of work: {speedup:.2f}x --jobs 1")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(*(Path(argument).absolute() for argument in sys.argv[1:]), Path(temporary))
