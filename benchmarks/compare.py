"""Calibrate `roomear compare` on one data set and score it on another.

    python benchmarks/compare.py CALIBRATION_DATA TEST_DATA [--model MODEL] [--count N]

Each directory holds rirs.csv (file, room), speech/ (a file or a directory for each speaker) and
noise/; the test data may add live/, real recordings with truth.csv. The speakers must be dry, and
not in the training data. The script prints the constants for `assessment/difference.py`, then the
scores on the test data with those constants and with the ones that are in the source now.
"""

import argparse
import csv
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy.signal import oaconvolve

from roomear import Estimator, measure
from roomear.acoustics.parameters import find_onset
from roomear.assessment.analysis import convert_estimate
from roomear.assessment.difference import (
    BLIND_CALIBRATIONS,
    LOGARITHMIC_PARAMETERS,
    Calibration,
    Difference,
    compute_change,
    compute_difference,
)
from roomear.assessment.parameters import Interval
from roomear.audio import SAMPLE_RATE, FloatArray, load_audio
from roomear.dsp.levels import scale_to_snr

CLIP_SAMPLES = 20 * SAMPLE_RATE
MIN_SPEAKER_SAMPLES = 12 * SAMPLE_RATE  # shorter speech would repeat within a clip
SNR_RANGE_DB = (10, 40)
TREATED_T60_RATIO = 0.7
SAME_T60_TOLERANCE = 0.1  # for two positions in one room, as a natural log
MIN_TREATABLE_T60_S = 0.4  # the limit for a podcast
NOISE_FILE_COUNT = 60
ROOM_PARAMETERS = ("t60_s", "c50_db", "drr_db", "sti")
# Each parameter but T60 may call this fraction of unchanged pairs different. T60, which answers
# whether the room changed, gets what remains of the rate for all of ROOM_PARAMETERS together.
FALSE_ALARM_RATE = 0.01
ROOM_FALSE_ALARM_RATE = 0.08
COVERAGE = 0.9
GROWTHS = [step / 20 for step in range(13)]

type Calibrations = Mapping[str, Calibration]


@dataclass(frozen=True)
class Clip:
    """The estimates and the true values of one rendered recording."""

    room: str
    intervals: Mapping[str, Interval]
    targets: Mapping[str, float]


@dataclass(frozen=True)
class Scene:
    """Four speakers at one position: two in one noise, one in another, one after treatment."""

    first: Clip
    second: Clip
    other_noise: Clip
    treated: Clip


type Pair = tuple[Clip, Clip]


def list_audio(path: Path) -> list[Path]:
    """Return `path` if it is a file, else the audio files under it."""
    files = [path] if path.is_file() else sorted(path.rglob("*.*"))
    return [file for file in files if file.suffix != ".txt"]


def shorten_decay(rir: FloatArray, t60_s: float) -> FloatArray:
    """Add the exponential decay that absorption would, to give `TREATED_T60_RATIO` of `t60_s`."""
    times_s = (np.arange(len(rir)) - find_onset(rir)).clip(0) / SAMPLE_RATE
    extra_db_per_s = 60 / t60_s * (1 / TREATED_T60_RATIO - 1)
    return (rir * 10 ** (-extra_db_per_s * times_s / 20)).astype(np.float32)


def render_scenes(directory: Path, estimator: Estimator, count: int) -> Iterator[Scene]:
    """Render and estimate `count` scenes, going round the impulse responses in random order."""
    rng = np.random.default_rng(0)
    speakers = [
        np.concatenate([load_audio(file) for file in list_audio(path)])
        for path in sorted((directory / "speech").iterdir())
    ]
    speakers = [speech for speech in speakers if len(speech) >= MIN_SPEAKER_SAMPLES]
    noise_files = rng.permutation(np.array(list_audio(directory / "noise")))[:NOISE_FILE_COUNT]
    noises = [load_audio(file) for file in noise_files]
    with open(directory / "rirs.csv", newline="") as table:
        rows = list(csv.DictReader(table))

    def draw_excerpt(audio: FloatArray) -> FloatArray:
        return np.resize(np.roll(audio, rng.integers(len(audio))), CLIP_SAMPLES)

    for index in np.resize(rng.permutation(len(rows)), count):
        rir = load_audio(directory / rows[index]["file"])
        if (original := measure(rir, SAMPLE_RATE)).t60_s is None:
            continue
        treated_rir = shorten_decay(rir, original.t60_s)
        conditions = [(rng.choice(len(noises)), rng.uniform(*SNR_RANGE_DB)) for _ in range(2)]
        clips = []
        for speaker, (response, truth), (noise, snr_db) in zip(
            rng.choice(len(speakers), 4, replace=False),
            [(rir, original)] * 3 + [(treated_rir, measure(treated_rir, SAMPLE_RATE))],
            [conditions[0], conditions[0], conditions[1], conditions[0]],
            strict=True,
        ):
            speech = oaconvolve(draw_excerpt(speakers[speaker]), response)[:CLIP_SAMPLES]
            mix = speech + scale_to_snr(draw_excerpt(noises[noise]), speech, snr_db)
            estimate = estimator.estimate(mix / (2 * np.abs(mix).max()), SAMPLE_RATE)
            targets = {name: getattr(truth, name) or np.nan for name in ROOM_PARAMETERS}
            intervals = convert_estimate(estimate).intervals
            clips.append(Clip(rows[index]["room"], intervals, targets | {"snr_db": snr_db}))
        if all(clip.intervals for clip in clips):
            yield Scene(*clips)


def estimate_live_clips(directory: Path, estimator: Estimator) -> Iterator[Clip]:
    """Estimate the recordings in `directory`'s truth.csv, if there is one."""
    if (truth_path := directory / "truth.csv").exists():
        for row in csv.DictReader(truth_path.read_text().splitlines()):
            intervals = convert_estimate(estimator.estimate(directory / row["file"])).intervals
            yield Clip(row["room"], intervals, {x: float(row[x]) for x in ("t60_s", "drr_db")})


def list_unchanged_pairs(scenes: list[Scene], name: str) -> list[Pair]:
    """Return pairs in which the true value of `name` is the same."""
    pairs = [(scene.first, scene.second) for scene in scenes]
    return pairs if name == "snr_db" else pairs + [(s.second, s.other_noise) for s in scenes]


def list_changed_pairs(scenes: list[Scene], name: str) -> list[Pair]:
    """Return pairs in which the true value of `name` differs."""
    return [
        (clip, scene.other_noise if name == "snr_db" else scene.treated)
        for scene in scenes
        for clip in (scene.first, scene.second)
    ]


def list_moved_pairs(clips: list[Clip]) -> list[Pair]:
    """Return pairs from two positions in one room whose true T60s agree."""
    return [
        (a, b)
        for a, b in combinations(clips, 2)
        if a.room == b.room
        and a.targets["drr_db"] != b.targets["drr_db"]
        and abs(np.log(a.targets["t60_s"] / b.targets["t60_s"])) < SAME_T60_TOLERANCE
    ]


def compare_pair(pair: Pair, name: str, calibration: Calibration) -> Difference:
    """Return what `roomear compare` reports for `name`."""
    return compute_difference(name, pair[0].intervals[name], pair[1].intervals[name], calibration)


def compute_real_fraction(pairs: list[Pair], calibrations: Calibrations, *names: str) -> float:
    """Return the fraction of `pairs` in which any of `names` is called a real difference."""
    return np.mean(
        [any(compare_pair(pair, x, calibrations[x]).is_real for x in names) for pair in pairs]
    )


def compute_coverage(pairs: list[Pair], name: str, calibration: Calibration) -> float:
    """Return the fraction of `pairs` whose interval holds the true change."""
    is_covered = []
    for before, after in pairs:
        difference = compare_pair((before, after), name, calibration)
        change = after.targets[name] - before.targets[name]
        if name in LOGARITHMIC_PARAMETERS:
            change *= difference.before / before.targets[name]
        if np.isfinite(change):
            is_covered.append(difference.low <= change <= difference.high)
    return np.mean(is_covered)


def compute_change_ratios(scenes: list[Scene], name: str) -> np.ndarray:
    """Return each unchanged pair's observed change over its combined half-width."""
    pairs = list_unchanged_pairs(scenes, name)
    changes, radii = np.transpose(
        [compute_change(name, a.intervals[name], b.intervals[name]) for a, b in pairs]
    )
    return np.abs(changes) / radii.clip(1e-9)


def fit_calibrations(scenes: list[Scene]) -> Calibrations:
    """Fit each repeatability to unchanged pairs, then the least growth that gives `COVERAGE`."""
    ratios = {name: compute_change_ratios(scenes, name) for name in BLIND_CALIBRATIONS}
    thresholds = {name: np.quantile(x, 1 - FALSE_ALARM_RATE) for name, x in ratios.items()}
    is_flagged = np.any([ratios[x] > thresholds[x] for x in ROOM_PARAMETERS if x != "t60_s"], 0)
    thresholds["t60_s"] = np.quantile(
        np.where(is_flagged, ratios["t60_s"].max(), ratios["t60_s"]), 1 - ROOM_FALSE_ALARM_RATE
    )
    calibrations = {}
    for name, threshold in thresholds.items():
        changed = list_changed_pairs(scenes, name)
        for growth in GROWTHS:
            calibrations[name] = Calibration(round(float(threshold), 2), growth)
            if compute_coverage(changed, name, calibrations[name]) >= COVERAGE:
                break
    return calibrations


def print_scores(scenes: list[Scene], live: list[Clip], calibrations: Calibrations) -> None:
    """Print the rates of false and of found differences, and each interval's coverage."""
    unchanged = list_unchanged_pairs(scenes, "t60_s")
    moved = list_moved_pairs([scene.first for scene in scenes])
    treated = list_changed_pairs(scenes, "t60_s")
    falls = [compare_pair(pair, "t60_s", calibrations["t60_s"]) for pair in treated]
    is_found = np.array([fall.is_real and fall.is_improvement for fall in falls])
    is_treatable = np.array([x.targets["t60_s"] > MIN_TREATABLE_T60_S for x, _ in treated])
    scores = {
        f"unchanged ({len(unchanged)} pairs): any of T60, C50, DRR and STI called real": (
            compute_real_fraction(unchanged, calibrations, *ROOM_PARAMETERS)
        ),
        f"another position ({len(moved)} pairs): T60 called real": (
            compute_real_fraction(moved, calibrations, "t60_s")
        ),
        f"T60 down 30% ({len(falls)} pairs): found": is_found.mean(),
        f"the same, from over {MIN_TREATABLE_T60_S} s ({is_treatable.sum()} pairs)": (
            is_found[is_treatable].mean()
        ),
    }
    if live:
        same = [(a, b) for a, b in combinations(live, 2) if a.targets == b.targets]
        moved = list_moved_pairs(live)
        scores |= {
            f"live, unchanged ({len(same)} pairs): any called real": (
                compute_real_fraction(same, calibrations, *ROOM_PARAMETERS)
            ),
            f"live, another position ({len(moved)} pairs): T60 called real": (
                compute_real_fraction(moved, calibrations, "t60_s")
            ),
        }
    for label, fraction in scores.items():
        print(f"  {label}: {fraction:.1%}")
    for name, calibration in calibrations.items():
        false_rate = compute_real_fraction(list_unchanged_pairs(scenes, name), calibrations, name)
        coverage = compute_coverage(list_changed_pairs(scenes, name), name, calibration)
        print(f"  {name}: false differences {false_rate:.1%}, true change covered {coverage:.1%}")


def main() -> None:
    """Fit, then score."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("calibration_data", type=Path)
    parser.add_argument("test_data", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--count", type=int, default=226, help="scenes from each data set")
    arguments = parser.parse_args()
    estimator = Estimator(arguments.model)
    scenes = list(render_scenes(arguments.calibration_data, estimator, arguments.count))
    fitted = fit_calibrations(scenes)
    print("BLIND_CALIBRATIONS = {", *(f'    "{k}": {v},' for k, v in fitted.items()), "}", sep="\n")
    scenes = list(render_scenes(arguments.test_data, estimator, arguments.count))
    live = list(estimate_live_clips(arguments.test_data / "live", estimator))
    for label, calibrations in {"fitted": fitted, "present": BLIND_CALIBRATIONS}.items():
        print(f"Test data, with the {label} constants:")
        print_scores(scenes, live, calibrations)


if __name__ == "__main__":
    main()
