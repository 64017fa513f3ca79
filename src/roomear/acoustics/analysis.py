"""All parameters of one impulse response, and the reason for each one that is missing."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import fft

from roomear.acoustics import iso, sti
from roomear.acoustics.bands import (
    OCTAVE_BANDS,
    THIRD_OCTAVE_BANDS,
    Band,
    BandResolution,
    FrequencyRange,
    find_frequency_range,
)
from roomear.acoustics.iso import UNIT_SUFFIXES, Result, get_column_name
from roomear.acoustics.parameters import RIR, find_onset
from roomear.acoustics.speech_band import compute_speech_parameters
from roomear.schema import MID_OCTAVES_HZ, OCTAVE_COLUMNS

MIN_SPECTRUM_RATIO = 1e-6  # a third octave this far below the strongest holds only filter leakage
# The frequencies that broadband parameters need. A response may be band-limited on purpose, as by
# a telephone, while a sweep's limits say nothing about the room.
SWEEP_BROADBAND_HZ = (110, 7200)
RESPONSE_BROADBAND_HZ = (400, 2500)
MIN_ONSET_BANDWIDTH_HZ = 1000
MIN_DRY_RANGE_DB = 35  # reverberation this far below the direct sound cannot lower the STI
MAX_LISTED_BANDS = 4
PARAMETER_LABELS = {name: name.upper() for name in (*UNIT_SUFFIXES, "drr", "t60", "sti")} | {
    "ts": "Ts",
    "range": "decay range",
}
_COLUMN_PATTERN = re.compile(r"(iso_)?([a-z]+\d*)(?:_(third_)?(\d+|mid))?(?:_db|_s)?")


def list_iso_columns(band_keys: Sequence[str | None]) -> list[str]:
    """Return the columns of every ISO 3382-1 parameter in each of the bands."""
    return [get_column_name(name, key) for key in band_keys for name in UNIT_SUFFIXES]


OCTAVE_PARAMETER_COLUMNS = (
    *("c50_db", "drr_db", "t60_s", *OCTAVE_COLUMNS),
    *list_iso_columns([None, "mid", *(band.key for band in OCTAVE_BANDS)]),
    "sti",
)
THIRD_OCTAVE_COLUMNS = tuple(list_iso_columns([band.key for band in THIRD_OCTAVE_BANDS]))
PARAMETER_COLUMNS = frozenset(OCTAVE_PARAMETER_COLUMNS + THIRD_OCTAVE_COLUMNS)


def _find_response_range(rir: RIR, sample_rate: float) -> FrequencyRange:
    """Return the frequencies in which the first half second of a response has energy."""
    n_fft = fft.next_fast_len(int(sample_rate / 2), real=True)
    cumulative = np.cumsum(np.abs(fft.rfft(rir, n_fft)) ** 2)
    edges_hz = sample_rate / 2 * 2 ** np.arange(-11, 0.1, 1 / 3)
    energies = np.diff(np.interp(edges_hz, fft.rfftfreq(n_fft, 1 / sample_rate), cumulative))
    has_energy = energies >= MIN_SPECTRUM_RATIO * energies.max()
    is_edge = np.r_[has_energy, False] | np.r_[False, has_energy]
    return find_frequency_range("the response", is_edge, edges_hz)


def _explain_gap(ranges: Sequence[FrequencyRange], low_hz: float, high_hz: float) -> str | None:
    return next(filter(None, (covered.explain_gap(low_hz, high_hz) for covered in ranges)), None)


def _explain_band(band: Band, sample_rate: float, ranges: Sequence[FrequencyRange]) -> str | None:
    if band.high_hz >= sample_rate / 2:
        return f"the sample rate is {sample_rate:g} Hz"
    return _explain_gap(ranges, band.low_hz, band.high_hz)


def _compute_sti(
    octaves: Mapping[int, iso.BandResponse], sample_rate: float, ranges: Sequence[FrequencyRange]
) -> Result:
    if sample_rate < sti.MIN_SAMPLE_RATE:
        return f"the sample rate is {sample_rate:g} Hz"
    if reason := _explain_gap(ranges, sti.STI_OCTAVES_HZ[0], sti.STI_OCTAVES_HZ[-1]):
        return reason
    if any(x.tail.is_flat and x.range_db < MIN_DRY_RANGE_DB for x in octaves.values()):
        return iso.FLAT_TAIL
    return sti.compute_sti_from_energies((x.energy for x in octaves.values()), sample_rate)


def analyze_response(
    rir: RIR,
    sample_rate: float,
    bands: BandResolution = "octave",
    sweep_range: FrequencyRange | None = None,
) -> dict[str, Result]:
    """Compute every parameter of an isolated response.

    Args:
        rir: From `isolate_response`, shape (samples,).
        sample_rate: In Hz.
        bands: "third" adds `THIRD_OCTAVE_COLUMNS` to `OCTAVE_PARAMETER_COLUMNS`.
        sweep_range: The frequencies of the sweep that the response was deconvolved from.

    Returns:
        A value, or the reason for none, by column name.
    """
    rir = rir / np.abs(rir).max()
    response_range = _find_response_range(rir, sample_rate)
    ranges = [sweep_range, response_range] if sweep_range else [response_range]
    from_onset = rir[find_onset(rir) :]
    octaves = {
        band.nominal_hz: iso.filter_response(from_onset, sample_rate, band)
        for band in OCTAVE_BANDS
        if band.center_hz <= sample_rate / 2
    }
    results = compute_speech_parameters(rir, sample_rate, octaves)
    results["sti"] = _compute_sti(octaves, sample_rate, ranges)

    def add_band(key: str | None, values: Mapping[str, Result]) -> None:
        results.update({get_column_name(name, key): values[name] for name in UNIT_SUFFIXES})

    add_band(None, iso.compute_iso_parameters(iso.filter_response(from_onset, sample_rate, None)))
    for band in OCTAVE_BANDS + (THIRD_OCTAVE_BANDS if bands == "third" else ()):
        if reason := _explain_band(band, sample_rate, ranges):
            add_band(band.key, dict.fromkeys(UNIT_SUFFIXES, reason))
            results[f"c50_{band.key}_db"] = reason
            if band in OCTAVE_BANDS and band.nominal_hz in MID_OCTAVES_HZ:
                results["t60_s"] = reason
        elif band in OCTAVE_BANDS:
            add_band(band.key, iso.compute_iso_parameters(octaves[band.nominal_hz]))
        else:
            response = iso.filter_response(from_onset, sample_rate, band)
            add_band(band.key, iso.compute_iso_parameters(response))
    if sweep_range and sweep_range.high_hz < MIN_ONSET_BANDWIDTH_HZ:
        reason = f"a sweep that ends at {sweep_range.high_hz:.0f} Hz gives no exact onset"
        for column, value in results.items():
            if not isinstance(value, str) and re.match(r"(iso_)?(c50|c80|d50|ts|edt)_", column):
                results[column] = reason
    for name in UNIT_SUFFIXES:
        low, high = (results[get_column_name(name, str(hz))] for hz in MID_OCTAVES_HZ)
        mean = low if isinstance(low, str) else high if isinstance(high, str) else (low + high) / 2
        results[get_column_name(name, "mid")] = mean
    if reason := response_range.explain_gap(*np.minimum(RESPONSE_BROADBAND_HZ, sample_rate / 2)):
        results |= dict.fromkeys(("c50_db", "drr_db"), reason)
    if sweep_range and (
        reason := sweep_range.explain_gap(*np.minimum(SWEEP_BROADBAND_HZ, sample_rate / 2))
    ):
        results |= dict.fromkeys(("c50_db", "drr_db", *list_iso_columns([None])), reason)
    columns = OCTAVE_PARAMETER_COLUMNS + (THIRD_OCTAVE_COLUMNS if bands == "third" else ())
    return {column: results[column] for column in columns}


def _format_bands(bands: Sequence[tuple[bool, int]]) -> str:
    """Format pairs of (is a third octave, center frequency), where 0 Hz is the full band."""
    parts = ["the full band"] if (False, 0) in bands else []
    for is_third, unit in ((False, "Hz"), (True, "Hz (thirds)")):
        names = [str(hz) for kind, hz in sorted(bands) if kind == is_third and hz]
        if len(names) > MAX_LISTED_BANDS:
            parts.append(f"{len(names)} bands from {names[0]} to {names[-1]} {unit}")
        elif names:
            parts.append(f"{', '.join(names)} {unit}")
    return " and ".join(parts)


def describe_missing_parameters(results: Mapping[str, Result]) -> list[str]:
    """Return one sentence for each reason in `results`, which names the parameters and bands."""
    groups: dict[str, tuple[dict[str, None], set[tuple[bool, int]]]] = {}
    for column, result in results.items():
        if isinstance(result, str) and (match := _COLUMN_PATTERN.fullmatch(column)):
            is_iso, name, is_third, band = match.groups()
            labels, bands = groups.setdefault(result, ({}, set()))
            labels[PARAMETER_LABELS[name]] = None
            if (is_iso or band) and band != "mid":
                bands.add((bool(is_third), int(band or 0)))
    sentences = []
    for reason, (labels, bands) in groups.items():
        broadband = [label for label in ("DRR", "T60", "STI") if label in labels]
        by_band = [label for label in labels if label not in broadband]
        subjects: list[str] = [*broadband]
        if by_band:
            names = "parameters" if len(by_band) == len(UNIT_SUFFIXES) else ", ".join(by_band)
            subjects.append(f"{names} for {_format_bands(list(bands))}" if bands else names)
        sentences.append(f"no {', no '.join(subjects)}: {reason}")
    return sentences
