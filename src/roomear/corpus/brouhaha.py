"""Results as the files that Brouhaha's `apply` writes."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import groupby

import numpy as np

from roomear.audio import SAMPLE_RATE
from roomear.inference.windows import Windows
from roomear.io.filesystem import get_sidecar_path, write_atomically
from roomear.io.text import write_text_atomically
from roomear.io.urls import join_path, split_query
from roomear.manifests.segment import AudioSegment
from roomear.schema import Estimate

FRAME_S = 270 / SAMPLE_RATE
WINDOWS = Windows(6.0, 1.5)
LABEL_FILES = {"c50_db": "reverb_labels.txt", "snr_db": "mean_snr_labels.txt"}
FRAME_DIRECTORIES = {"c50_db": "c50", "snr_db": "detailed_snr_labels"}
RTTM_DIRECTORY = "rttm_files"


def get_uri(item: AudioSegment | Estimate) -> str:
    """Return Brouhaha's name for a recording: its id or stem, without spaces or slashes."""
    name = item.id or os.path.splitext(os.path.basename(split_query(item.file or "")[0]))[0]
    return "_".join(name.replace("/", " ").replace("\\", " ").split())


def check_unique_names(segments: Iterable[AudioSegment]) -> None:
    """Raise `RoomearError` if two segments would share files, on a case-insensitive disk too."""
    from roomear.io.disk_map import DiskMap

    names = ((ascii(get_uri(segment).casefold()), "") for segment in segments)
    with DiskMap(names, "the input, whose stems name Brouhaha's files,"):
        pass


def claim_directory(
    directory: str, sources: Collection[str], *, force: bool
) -> AbstractContextManager[None]:
    """Return the overwrite check of `directory`, which adopts the files of release 0.2.0."""
    from roomear.io.outputs import claim_corpus

    has_journal = get_sidecar_path(directory, ".resume").exists()  # Brouhaha's own output has none
    own_names = {*LABEL_FILES.values(), *FRAME_DIRECTORIES.values(), RTTM_DIRECTORY}
    return claim_corpus(
        directory,
        "estimate",
        sources,
        force=force,
        is_own_file=lambda name: has_journal and name.partition("/")[0] in own_names,
    )


def _interpolate_frames(whole: Estimate, windows: list[Estimate], column: str) -> np.ndarray:
    """Return `column` every `FRAME_S`, interpolated between the centers of the windows."""
    start_s, end_s = whole.start_s or 0, whole.end_s or 0
    frame_count = np.ceil(round((end_s - start_s) / FRAME_S, 6))
    times_s = start_s + (np.arange(frame_count) + 0.5) * FRAME_S
    rows = [row for row in windows if getattr(row, column) is not None] or [whole]
    centers_s = [((row.start_s or 0) + (row.end_s or 0)) / 2 for row in rows]
    values = np.array([getattr(row, column) for row in rows], float)
    return np.asarray(np.interp(times_s, centers_s, values), np.float32)


def _format_rttm(uri: str, whole: Estimate) -> str:
    offset_s = whole.start_s or 0
    return "".join(
        f"SPEAKER {uri} 1 {start_s - offset_s:.3f} {end_s - start_s:.3f} <NA> <NA> A <NA> <NA>\n"
        for start_s, end_s in whole.segments
    )


def write_brouhaha(directory: str, rows: Iterator[Estimate]) -> None:
    """Write Brouhaha's files.

    Args:
        directory: A local path or a URL.
        rows: For each recording, the row of the whole recording, and then those of its windows.

    Raises:
        RoomearError: A file cannot be written.
    """
    with (
        write_text_atomically(join_path(directory, LABEL_FILES["c50_db"])) as c50_file,
        write_text_atomically(join_path(directory, LABEL_FILES["snr_db"])) as snr_file,
    ):
        for uri, (whole, *windows) in groupby(rows, get_uri):
            for label_file, value in ((c50_file, whole.c50_db), (snr_file, whole.snr_db)):
                label_file.write(f"{uri} {'nan' if value is None else value}\n")
            for column, subdirectory in FRAME_DIRECTORIES.items():
                path = join_path(directory, f"{subdirectory}/{uri}.npy")
                with (
                    write_atomically(path, durable=False) as temporary,
                    temporary.open("wb") as file,
                ):
                    np.save(file, _interpolate_frames(whole, windows, column))
            path = join_path(directory, f"{RTTM_DIRECTORY}/{uri}.rttm")
            with write_atomically(path, durable=False) as temporary:
                temporary.write_text(_format_rttm(uri, whole), "utf-8", "backslashreplace")
