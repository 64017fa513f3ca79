"""Measure the C50 estimate and its interval in difficult rooms and behind signal processing.

    python benchmarks/stress.py DATA [--model NAME_OR_PATH] [--count 88]

DATA holds speech/SPEAKER/, noise/, rirs/ and rirs.csv. Each condition changes one thing in the
same 10 s clips. The effects are SciPy's and FFmpeg's filters, which training does not use, except
for the codecs. It prints a Markdown table.
"""

import argparse
import csv
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import av
import numpy as np
from numpy.random import Generator
from scipy import signal

import roomear
from roomear.acoustics.parameters import find_onset
from roomear.audio import SAMPLE_RATE, FloatArray, load_audio
from roomear.dsp.levels import db_to_amplitude, scale_to_snr
from roomear.evaluation.metrics import impute_missing_estimates
from roomear.simulation.augmentation import apply_codec, apply_telephone_band
from roomear.simulation.labels import compute_rir_labels
from roomear.simulation.mixing import mix_scene
from roomear.simulation.sampling import choose_item, sample_loop

CLIP_LENGTH = 10 * SAMPLE_RATE
C50_BIN_EDGES_DB = range(-3, 31, 3)
CLEAR_C50_DB = 18


def add_modes(rng: Generator, rir: FloatArray) -> np.ndarray:
    """Add six resonances under 200 Hz that decay in 0.5 to 1 s."""
    rir = np.pad(rir, (0, SAMPLE_RATE))
    ringing = np.zeros(len(rir))
    for mode_hz in rng.uniform(70, 200, 6):
        quality_factor = mode_hz * rng.uniform(0.5, 1) / 2.2
        ringing += signal.lfilter(*signal.iirpeak(mode_hz, quality_factor, SAMPLE_RATE), rir)
    return rir + ringing * db_to_amplitude(rng.uniform(0, 10))


def add_reflection(rng: Generator, rir: FloatArray) -> np.ndarray:
    """Add a low-passed copy of the response, 8 to 18 dB down and 45 to 65 ms later."""
    delay = int(rng.uniform(0.045, 0.065) * SAMPLE_RATE)
    copy = signal.lfilter(*signal.butter(1, 4000, fs=SAMPLE_RATE), np.pad(rir, (delay, 0)))
    return np.pad(rir, (0, delay)) + db_to_amplitude(rng.uniform(-18, -8)) * copy


def obstruct_direct_path(rng: Generator, rir: FloatArray) -> np.ndarray:
    """Low-pass the first 3 ms at 500 to 2000 Hz, and lower them by 6 dB."""
    direct = rir * (np.arange(len(rir)) < find_onset(rir) + 48)
    low_pass = signal.butter(1, rng.uniform(500, 2000), fs=SAMPLE_RATE)
    return rir - direct + signal.lfilter(*low_pass, direct) / 2


def apply_laptop_microphone(rng: Generator, rir: FloatArray) -> np.ndarray:
    """High-pass at 200 to 400 Hz, and add a housing resonance of 12 dB and a notch."""
    output = signal.lfilter(*signal.butter(2, rng.uniform(200, 400), "high", fs=SAMPLE_RATE), rir)
    output += 3 * signal.lfilter(*signal.iirpeak(rng.uniform(2000, 6000), 4, SAMPLE_RATE), output)
    return signal.lfilter(*signal.iirnotch(rng.uniform(800, 3000), 2, SAMPLE_RATE), output)


def apply_ffmpeg_filter(name: str, options: str, audio: FloatArray) -> FloatArray:
    """Apply one of FFmpeg's filters at a peak level of one half."""
    frame = av.AudioFrame.from_ndarray(audio[None] / (2 * np.abs(audio).max()), "flt", "mono")
    frame.sample_rate, frame.pts = SAMPLE_RATE, 0
    graph = av.filter.Graph()
    source = graph.add_abuffer(sample_rate=SAMPLE_RATE, format="flt", layout="mono")
    graph.link_nodes(source, graph.add(name, options), graph.add("abuffersink")).configure()
    graph.push(frame)
    graph.push(None)
    blocks = []
    with suppress(av.EOFError):
        while True:
            blocks.append(graph.pull().to_ndarray()[0])
    return np.concatenate(blocks, dtype=np.float32)


@dataclass(frozen=True)
class Condition:
    """A change to the impulse response or to the recording. Labels follow the response."""

    modify_rir: Callable[[Generator, FloatArray], np.ndarray] = lambda rng, rir: rir
    process: Callable[[FloatArray], FloatArray] = lambda audio: audio
    clear_rooms_only: bool = False


def create_filter_condition(name: str, options: str) -> Condition:
    """Return the condition of one FFmpeg filter."""
    return Condition(process=partial(apply_ffmpeg_filter, name, options))


CONDITIONS = {
    "unchanged": Condition(),
    "clear rooms, unchanged": Condition(clear_rooms_only=True),
    "clear rooms, modes under 200 Hz": Condition(add_modes, clear_rooms_only=True),
    "clear rooms, a reflection near 50 ms": Condition(add_reflection, clear_rooms_only=True),
    "obstructed direct path": Condition(obstruct_direct_path),
    "laptop microphone": Condition(apply_laptop_microphone),
    "denoiser (`afftdn`)": create_filter_condition("afftdn", "nr=20:nf=-35:tn=1"),
    "gate (`agate`)": create_filter_condition("agate", "threshold=0.03:ratio=4"),
    "compressor (`acompressor`)": create_filter_condition("acompressor", "threshold=0.04:ratio=4"),
    "tempo 1.25 (`atempo`)": create_filter_condition("atempo", "1.25"),
    "tempo 0.8": create_filter_condition("atempo", "0.8"),
    "MP3, 8 kbit/s": Condition(process=partial(apply_codec, codec="mp3", kbit_s=8)),
    "Opus, 16 kbit/s": Condition(process=partial(apply_codec, codec="opus", kbit_s=16)),
    "telephone band": Condition(process=apply_telephone_band),
    "another speaker, 15 dB down": Condition(
        process=lambda audio: audio + scale_to_snr(np.roll(audio, CLIP_LENGTH // 2), audio, 15)
    ),
}


def main(data: Path, model: str, count: int) -> None:
    """Print one row for each condition."""
    speakers = [
        np.concatenate([load_audio(file) for file in sorted(directory.iterdir())])
        for directory in sorted((data / "speech").iterdir())
    ]
    noises = [load_audio(segment.file) for segment in roomear.find_segments([data / "noise"])]
    with (data / "rirs.csv").open(newline="") as table:
        rirs = [
            (float(row["c50_db"]), load_audio(data / row["file"])) for row in csv.DictReader(table)
        ]
    bins = {low: [rir for c50, rir in rirs if low <= c50 < low + 3] for low in C50_BIN_EDGES_DB}
    estimator = roomear.Estimator(model)
    print("| condition | C50 RMSE, dB | bias, dB | interval width, dB | coverage | DRR RMSE, dB |")
    print("|---|---|---|---|---|---|")
    for name, condition in CONDITIONS.items():
        min_c50_db = CLEAR_C50_DB if condition.clear_rooms_only else -np.inf
        groups = [group for low, group in bins.items() if group and low >= min_c50_db]
        rows = []
        for index in range(count):
            rng = np.random.default_rng(index)
            dry = sample_loop(rng, choose_item(rng, speakers), CLIP_LENGTH)
            noise = sample_loop(rng, choose_item(rng, noises), CLIP_LENGTH)
            rir, snr_db = choose_item(rng, groups[index % len(groups)]), rng.uniform(10, 40)
            rir = condition.modify_rir(rng, rir).astype(np.float32)
            audio = condition.process(mix_scene(dry, rir, noise, snr_db))
            row, labels = estimator.estimate(audio, SAMPLE_RATE), compute_rir_labels(rir)
            rows.append(
                (labels[0], labels[2], row.c50_db, row.drr_db, row.c50_low_db, row.c50_high_db)
            )
        c50_db, drr_db, c50_estimate, drr_estimate, low, high = np.array(rows, float).T
        c50_error = impute_missing_estimates(c50_db, c50_estimate) - c50_db
        drr_error = impute_missing_estimates(drr_db, drr_estimate) - drr_db
        print(
            f"| {name} | {np.mean(c50_error**2) ** 0.5:.2f} | {c50_error.mean():+.1f} | "
            f"{np.nanmean(high - low):.1f} | {np.mean((low <= c50_db) & (c50_db <= high)):.0%} | "
            f"{np.mean(drr_error**2) ** 0.5:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--count", type=int, default=88)
    main(**vars(parser.parse_args()))
