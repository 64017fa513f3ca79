"""Test sets: a directory with `truth.csv`, or the corpus of the ACE challenge."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from roomear.acoustics.measurement import measure
from roomear.acoustics.parameters import compute_full_band_c50_db
from roomear.acoustics.speech_band import preprocess_rir
from roomear.errors import RoomearError, check_format_version
from roomear.io.text import find_header, read_records
from roomear.manifests.paths import resolve_path
from roomear.schema import OCTAVE_COLUMNS, PARAMETERS
from roomear.simulation.writer import TRUTH_FORMAT

ACE_CLIP_PATTERN = re.compile(
    r"Single_(?P<room>.+)_(?P<position>\d)_[MF]\d+_s\d+_(?P<noise>[a-z]+)_(?P<snr>-?\d+)dB\.wav",
    re.IGNORECASE,
)
FULL_BAND_COLUMN = "c50_full_db"
SCORED_PARAMETERS = (*PARAMETERS, "sti")
MEASURABLE_COLUMNS = (*OCTAVE_COLUMNS, "sti", FULL_BAND_COLUMN)  # which `rir_directory` supplies


@dataclass(frozen=True)
class TruthSet:
    """Clips with known parameters. Each array has one value per clip.

    Attributes:
        files: The audio files.
        rooms: The name of each clip's room.
        noises: The kind of each clip's noise; empty if it is unknown.
        truth: The targets for each of `SCORED_PARAMETERS`; NaN where they are unknown.
        is_full_band: Whether `c50_db` counts all frequencies, rather than the speech band.
    """

    files: list[str]
    rooms: np.ndarray
    noises: np.ndarray
    truth: dict[str, np.ndarray]
    is_full_band: bool


class _Clip(NamedTuple):
    file: str
    room: str
    noise: str
    targets: dict[str, float]


type _Measure = Callable[[Path], dict[str, float]]


def _measure_targets(path: Path) -> dict[str, float]:
    row = measure(path)
    if row.response is None or row.sample_rate is None:
        raise RoomearError(f"{path}: {row.message}")
    full_band_db = compute_full_band_c50_db(preprocess_rir(row.response, row.sample_rate))
    return {**row.parameters, FULL_BAND_COLUMN: full_band_db}


def _read_table_clips(
    table: Path, rir_directory: Path | None, measure_targets: _Measure
) -> list[_Clip]:
    header, clips = find_header(table, ["c50_db"]), []
    if "file" not in header.names:
        raise RoomearError(f"{table} has no column named file")
    for line_number, row in read_records(table, header):
        try:
            targets = {
                name: float(header.normalize_decimal(row.get(name)) or "nan")
                for name in (*SCORED_PARAMETERS, FULL_BAND_COLUMN, "format")
            }
        except ValueError as error:
            raise RoomearError(f"{table}, line {line_number}: {error}") from None
        check_format_version(table, "truth", targets["format"], TRUTH_FORMAT)
        missing = [name for name in MEASURABLE_COLUMNS if math.isnan(targets[name])]
        if missing and rir_directory and row.get("rir"):
            measured = measure_targets(rir_directory / row["rir"])
            targets |= {name: measured.get(name, math.nan) for name in missing}
        room = row.get("room") or row.get("rir") or row["file"]
        file = resolve_path(row["file"], str(table))
        clips.append(_Clip(file, room, row.get("noise", "").lower(), targets))
    return clips


def _find_ace_clips(root: Path, rir_directory: Path, measure_targets: _Measure) -> list[_Clip]:
    """Pair each single-channel clip with Single/ROOM/POSITION/Single_*_RIR.wav."""
    rirs = {
        (path.parent.parent.name.lower(), path.parent.name): path
        for path in rir_directory.rglob("Single_*_RIR.wav")
    }
    clips = []
    for path in sorted(root.rglob("*")):
        if name := ACE_CLIP_PATTERN.fullmatch(path.name):
            if (rir := rirs.get((name["room"].lower(), name["position"]))) is None:
                raise RoomearError(
                    f"{path}: found no Single/{name['room']}/{name['position']}/Single_*_RIR.wav "
                    f"under {rir_directory}; name its directory with --rirs"
                )
            targets = measure_targets(rir) | {"snr_db": float(name["snr"])}
            clips.append(_Clip(str(path), name["room"], name["noise"].lower(), targets))
    return clips


def read_truth_set(
    path: Path, rir_directory: Path | None = None, *, is_full_band: bool | None = None
) -> TruthSet:
    """Read a test set.

    Args:
        path: A truth.csv, its directory, or the ACE corpus.
        rir_directory: The base of the column `rir`, or the directory of ACE's responses. Targets
            that the table lacks are measured from these.
        is_full_band: Which C50 is the target; by default, the full-band one for ACE alone.

    Raises:
        RoomearError: The set cannot be read, is empty, or lacks a clip's C50.
    """
    table = path if path.is_file() else path / "truth.csv"
    if table.is_file():
        clips = _read_table_clips(table, rir_directory, cache(_measure_targets))
    else:
        clips = _find_ace_clips(path, rir_directory or path, cache(_measure_targets))
    if not clips:
        raise RoomearError(
            f"{path} has neither a truth.csv with rows nor the ACE corpus's single-channel clips"
        )
    is_full_band = not table.is_file() if is_full_band is None else is_full_band
    c50_column = FULL_BAND_COLUMN if is_full_band else "c50_db"
    files, rooms, noises, targets = zip(*clips, strict=True)
    truth = {
        name: np.array([x.get(c50_column if name == "c50_db" else name, np.nan) for x in targets])
        for name in SCORED_PARAMETERS
    }
    if len(unknown := np.flatnonzero(~np.isfinite(truth["c50_db"]))):
        hint = "; name the directory of its responses with --rirs" if is_full_band else ""
        raise RoomearError(f"{path}: {files[unknown[0]]} has no {c50_column}{hint}")
    return TruthSet(list(files), np.array(rooms), np.array(noises), truth, is_full_band)
