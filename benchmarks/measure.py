"""Compare `roomear.measure` with pyrato: CPU time and agreement on the same parameters.

    python benchmarks/measure.py RESPONSES [--sample-rate 48000] [--step 4]

pyrato computes C50, C80, D50, Ts, EDT, T20 and T30, unfiltered and in the octaves below the
Nyquist frequency, from Lundeby's decay curves. Its STI is timed apart, because it takes longer than
the rest. roomear's time includes everything in its row.
"""

import argparse
import time
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyfar
import pyrato
import soundfile
import soxr

import roomear
from roomear.acoustics.bands import OCTAVE_BANDS
from roomear.acoustics.iso import get_column_name
from roomear.acoustics.parameters import FILTER_ORDER, find_onset

ABSOLUTE_TOLERANCES = {"c50": 1, "c80": 1, "d50": 0.05, "ts": 0.01, "sti": 0.03}
RELATIVE_TOLERANCE = 0.05
MIN_STI_DURATION_S = 1.6  # pyrato refuses shorter responses


def measure_with_pyrato(rir: np.ndarray, sample_rate: int) -> dict[tuple[str, str | None], float]:
    """Return the parameters by name and band. Bands in which pyrato fails are left out."""
    response = pyfar.Signal(rir[find_onset(rir) :], sample_rate)
    bands = [band for band in OCTAVE_BANDS if band.high_hz < sample_rate / 2]
    octaves = pyfar.dsp.filter.fractional_octave_bands(
        response, 1, frequency_range=(125, bands[-1].center_hz), order=FILTER_ORDER
    )
    inputs = [(None, "broadband", response)]
    inputs += [(band.key, band.nominal_hz, octaves[index]) for index, band in enumerate(bands)]
    values = {}
    for key, smoothing, band_response in inputs:
        try:
            curve = pyrato.edc.energy_decay_curve_lundeby(
                band_response, smoothing, time_shift=False
            )
            values["c50", key] = pyrato.parameters.clarity(curve, 50)
            values["c80", key] = pyrato.parameters.clarity(curve, 80)
            values["d50", key] = pyrato.parameters.definition(curve, 50)
            values["ts", key] = pyrato.parameters.center_time(curve)
            for name in ("EDT", "T20", "T30"):
                fit = pyrato.parameters.reverberation_time_linear_regression
                values[name.lower(), key] = fit(curve, name)
        except ValueError, IndexError:
            continue
    return {name: float(np.squeeze(value)) for name, value in values.items()}


def compute_pyrato_sti(rir: np.ndarray, sample_rate: int) -> float:
    """Return pyrato's STI from reverberation alone."""
    padded = np.pad(rir, (0, max(0, int(MIN_STI_DURATION_S * sample_rate) + 1 - len(rir))))
    sti = pyrato.parameters.speech_transmission_index_indirect(pyfar.Signal(padded, sample_rate))
    return float(np.squeeze(sti))


def print_agreement(pairs: dict[tuple[str, str], list[tuple[float, float]]]) -> None:
    """Print the median difference, and the fraction within the tolerance."""
    print(
        "| parameter | bands | pairs | median difference | within the tolerance |\n"
        + "|---" * 5
        + "|"
    )
    for (name, bands), values in sorted(pairs.items()):
        ours, theirs = np.array(values).T
        if tolerance := ABSOLUTE_TOLERANCES.get(name):
            differences = np.abs(ours - theirs)
            median = f"{np.median(differences):.3f}"
        else:
            differences, tolerance = np.abs(ours / theirs - 1), RELATIVE_TOLERANCE
            median = f"{np.median(differences):.1%}"
        fraction = np.mean(differences <= tolerance)
        print(f"| {name} | {bands} | {len(ours)} | {median} | {fraction:.0%} |")


def main() -> None:
    """Measure each response with both libraries in turn."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="WAV or FLAC impulse responses")
    parser.add_argument("--sample-rate", type=int, help="resample the responses first")
    parser.add_argument("--step", type=int, default=1, help="use every STEP-th response")
    parser.add_argument(
        "--noise-db", type=float, help="add 0.5 s and a floor this far under the peak"
    )
    arguments = parser.parse_args()
    paths = sorted(x for x in arguments.directory.rglob("*") if x.suffix in (".wav", ".flac"))
    paths = paths[:: arguments.step]
    seconds, pairs = defaultdict(list), defaultdict(list)
    warnings.simplefilter("ignore")

    def run_timed(label, function, *inputs):
        start = time.process_time()
        result = function(*inputs)
        seconds[label].append(time.process_time() - start)
        return result

    for index, path in enumerate([paths[0], *paths]):
        if index == 1:  # the first response has warmed up both libraries
            seconds.clear()
            pairs.clear()
        channels, file_rate = soundfile.read(path, always_2d=True)
        sample_rate = arguments.sample_rate or file_rate
        rir = soxr.resample(channels[:, 0], file_rate, sample_rate)
        if arguments.noise_db:
            rir = np.pad(rir, (0, sample_rate // 2)) / np.abs(rir).max()
            rir += np.random.default_rng(index).normal(
                0, 10 ** (-arguments.noise_db / 20), len(rir)
            )
        row = run_timed("roomear", roomear.measure, rir, sample_rate)
        for (name, key), theirs in run_timed(
            "pyrato", measure_with_pyrato, rir, sample_rate
        ).items():
            ours = getattr(row, get_column_name(name, key))
            if ours is not None and np.isfinite(theirs):
                group = "full" if key is None else "125-250" if int(key) < 500 else "500 up"
                pairs[name, group].append((ours, theirs))
        theirs = run_timed("pyrato's STI", compute_pyrato_sti, rir, sample_rate)
        pairs["sti", "all"] += [] if row.sti is None else [(row.sti, theirs)]
    for label, values in seconds.items():
        print(f"{label}: {1000 * np.mean(values):.1f} ms of CPU time a response, of {len(values)}")
    print_agreement(pairs)


if __name__ == "__main__":
    main()
