"""Score `roomear segment` on long recordings with known speech times, rooms, music and noise.

    python benchmarks/segment.py DATA MUSIC WORK [--count 24] [--seed 0]

DATA holds speech/ (a file or directory per speaker), noise/, rirs/ and rirs.csv, all at 16 kHz.
MUSIC is a directory of instrumental music. The recordings are rendered into WORK, once.
"""

import argparse
import csv
import resource
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import butter, oaconvolve, sosfilt

from roomear.corpus.segmentation import SegmentationConfig, segment_corpus
from roomear.inference.silence import find_runs
from roomear.limits import Limits

SAMPLE_RATE = 16_000
FRAME_LENGTH = 256
FRAME_S = FRAME_LENGTH / SAMPLE_RATE
RECORDING_S = 300
SCENE_S = (8, 60)
INTERLUDE_S = (3, 15)
INTERLUDE_PROBABILITY = 0.35
C50_RANGE_DB = (3, 36)
SNR_RANGE_DB = (10, 50)
ACTIVE_RANGE_DB = 30  # below an utterance's loudest frame
MAX_CLOSURE_S = 0.15  # a shorter gap in the dry speech counts as part of a word
LIMITS_DB = ((10, 15), (15, 20), (20, 25))  # (C50, SNR)
TOLERANCE_DB = 2
MARGIN_DB = 3


@dataclass
class Truth:
    """Per-frame truth. `c50_db` and `snr_db` are the scene's, and NaN in music and noise."""

    is_speech: np.ndarray
    c50_db: np.ndarray
    snr_db: np.ndarray
    speech_power: np.ndarray
    noise_power: np.ndarray


@cache
def read_audio(path: Path) -> np.ndarray:
    """Return the samples of a mono file."""
    return soundfile.read(path, dtype="float32")[0]


def compute_frame_power(samples: np.ndarray) -> np.ndarray:
    """Return the mean power of each whole frame."""
    frames = samples[: len(samples) // FRAME_LENGTH * FRAME_LENGTH].reshape(-1, FRAME_LENGTH)
    return np.square(frames).mean(1)


def detect_speech(dry: np.ndarray) -> np.ndarray:
    """Return which frames of dry speech are within words."""
    power = compute_frame_power(sosfilt(butter(4, 100, "high", fs=SAMPLE_RATE, output="sos"), dry))
    is_speech = power > power.max() * 10 ** (-ACTIVE_RANGE_DB / 10)
    for start, stop in find_runs(~is_speech):
        if start and stop < len(is_speech) and (stop - start) * FRAME_S < MAX_CLOSURE_S:
            is_speech[start:stop] = True
    return is_speech


@cache
def load_utterances(speaker: Path) -> list[np.ndarray]:
    """Split a speaker's audio at pauses of 0.4 s, leaving up to 0.1 s of pause on each side."""
    utterances, margin = [], round(0.1 / FRAME_S)
    for path in sorted(speaker.iterdir()) if speaker.is_dir() else [speaker]:
        dry = read_audio(path)
        is_near_speech = np.convolve(detect_speech(dry), np.ones(4 * margin + 1), "same") > 0
        for start, stop in find_runs(is_near_speech):
            first = start + margin * (start > 0)
            last = stop - margin * (stop < len(is_near_speech))
            if (last - first) * FRAME_S >= 1:
                utterances.append(dry[first * FRAME_LENGTH : last * FRAME_LENGTH])
    return utterances


def draw_background(paths: list[Path], length: int, rng: np.random.Generator) -> np.ndarray:
    """Return a looped file at unit power."""
    samples = read_audio(paths[rng.integers(len(paths))])
    samples = np.resize(np.roll(samples, rng.integers(len(samples))), length)
    return samples / (samples.std() + 1e-9)


def render_scene(
    speaker: Path, rir: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return reverberant speech at unit active power, and which frames are within words."""
    utterances, parts, masks = load_utterances(speaker), [], []
    duration_s = rng.uniform(*SCENE_S)
    while sum(map(len, parts)) < duration_s * SAMPLE_RATE:
        pause_frames = round(min(rng.exponential(0.35), 2) / FRAME_S)
        utterance = utterances[rng.integers(len(utterances))]
        parts.append(np.pad(utterance, (0, pause_frames * FRAME_LENGTH)))
        masks.append(detect_speech(parts[-1]))
    dry, is_speech = np.concatenate(parts), np.concatenate(masks)
    wet = oaconvolve(dry, rir)[np.abs(rir).argmax() :][: len(dry)]
    return wet / np.sqrt(compute_frame_power(wet)[is_speech].mean()), is_speech


def render_recording(data: Path, music: Path, rng: np.random.Generator) -> tuple[np.ndarray, Truth]:
    """Join scenes, each with its own speaker, room, noise and gain, and interludes between them."""
    speakers = [path for path in sorted((data / "speech").iterdir()) if path.suffix != ".csv"]
    noises, tunes = (
        sorted(path for path in directory.rglob("*.*") if path.suffix != ".txt")
        for directory in (data / "noise", music)
    )
    with open(data / "rirs.csv", newline="") as table:
        rirs = list(csv.DictReader(table))
    c50s_db = np.array([float(rir["c50_db"]) for rir in rirs])
    parts, columns = [], []
    while sum(map(len, parts)) < RECORDING_S * SAMPLE_RATE:
        speaker = speakers[rng.integers(len(speakers))]
        if rng.random() < INTERLUDE_PROBABILITY:
            frame_count = round(rng.uniform(*INTERLUDE_S) / FRAME_S)
            speech, is_speech = np.zeros(frame_count * FRAME_LENGTH), np.zeros(frame_count, bool)
            noise = draw_background(tunes if rng.random() < 0.7 else noises, len(speech), rng)
            c50_db = snr_db = np.nan
        elif load_utterances(speaker):
            index = np.abs(c50s_db - rng.uniform(*C50_RANGE_DB)).argmin()
            c50_db, snr_db = c50s_db[index], rng.uniform(*SNR_RANGE_DB)
            speech, is_speech = render_scene(speaker, read_audio(data / rirs[index]["file"]), rng)
            noise = draw_background(noises, len(speech), rng) * 10 ** (-snr_db / 20)
        else:
            continue
        gain = 10 ** (rng.uniform(-6, 6) / 20)
        parts.append(gain * (speech + noise))
        labels = np.broadcast_to([[c50_db], [snr_db]], (2, len(is_speech)))
        powers = [compute_frame_power(gain * signal) for signal in (speech, noise)]
        columns.append(np.vstack([is_speech, labels, *powers]))
    audio = np.concatenate(parts)
    is_speech, *rest = np.hstack(columns)
    return 0.9 * audio / np.abs(audio).max(), Truth(is_speech > 0, *rest)


def score_clips(metadata: Path, work: Path, min_c50: float, min_snr: float) -> dict[str, float]:
    """Return the scores of the clips in `metadata`, over all recordings in `work`."""
    with open(metadata, newline="") as table:
        rows = list(csv.DictReader(table))
    cuts, valid_frames, recalled_frames, interlude_frames = [], [], [], []
    for path in sorted(work.glob("audio/*.flac")):
        truth = Truth(**np.load(work / f"truth/{path.stem}.npz"))
        is_kept = np.zeros(len(truth.is_speech), bool)
        for row in (row for row in rows if Path(row["source_file"]).name == path.name):
            start, stop = (round(float(row[f"source_{k}_s"]) / FRAME_S) for k in ("start", "end"))
            is_speech = np.pad(truth.is_speech, 1)
            cuts += [not (is_speech[cut] and is_speech[cut + 1]) for cut in (start, stop)]
            clip = slice(start, stop)
            is_kept[clip] = True
            speech_power = truth.speech_power[clip][truth.is_speech[clip]]
            ratio = speech_power.mean() / truth.noise_power[clip].mean() if len(speech_power) else 0
            meets_snr = ratio >= 10 ** ((min_snr - TOLERANCE_DB) / 10)
            valid_frames.append((truth.c50_db[clip] >= min_c50 - TOLERANCE_DB) & meets_snr)
        is_clear = (truth.c50_db >= min_c50 + MARGIN_DB) & (truth.snr_db >= min_snr + MARGIN_DB)
        recalled_frames.append(is_kept[truth.is_speech & is_clear])
        interlude_frames.append(is_kept[np.isnan(truth.c50_db)])
    return {
        "clips": len(rows),
        "cuts in pauses, %": 100 * np.mean(cuts),
        "kept audio within limits, %": 100 * np.concatenate(valid_frames).mean(),
        "clear speech kept, %": 100 * np.concatenate(recalled_frames).mean(),
        "music and noise kept, %": 100 * np.concatenate(interlude_frames).mean(),
    }


def measure_cpu_seconds(*arguments: object) -> float:
    """Return the CPU time of a `roomear` command, with its workers."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "roomear", *map(str, arguments), "--jobs", "1"]
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    """Render the recordings, and print the scores and the cost."""
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "music", "work"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--count", type=int, default=24, help="recordings of five minutes")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    work = arguments.work
    for index in range(arguments.count):
        if not (path := work / f"truth/{index:02}.npz").exists():
            rng = np.random.default_rng([arguments.seed, index])
            audio, truth = render_recording(arguments.data, arguments.music, rng)
            for name in ("audio", "truth"):
                (work / name).mkdir(parents=True, exist_ok=True)
            soundfile.write(work / f"audio/{index:02}.flac", audio, SAMPLE_RATE, "PCM_16")
            np.savez(path, **vars(truth))
    shutil.rmtree(output := work / "output", ignore_errors=True)
    for min_c50, min_snr in LIMITS_DB:
        limits = Limits(min_c50=min_c50, min_snr=min_snr)
        segment_corpus(
            SegmentationConfig(inputs=work / "audio", output=output / "clips", limits=limits)
        )
        scores = score_clips(output / "clips/metadata.csv", work, min_c50, min_snr)
        print(
            f"--min-c50 {min_c50} --min-snr {min_snr}:",
            {k: round(float(v), 1) for k, v in scores.items()},
        )
    estimate_s = measure_cpu_seconds(
        "estimate", work / "audio", "--window", 10, "-o", output / "r.csv"
    )
    segment_s = measure_cpu_seconds("segment", work / "audio", "-o", output / "all")
    ratio = segment_s / estimate_s
    print(f"CPU time without limits: {segment_s:.1f} s, {ratio:.2f} times `estimate --window 10`")


if __name__ == "__main__":
    main()
