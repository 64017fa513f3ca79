"""Measuring many impulse responses: the library call behind `roomear measure`."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from roomear.acoustics.analysis import PARAMETER_COLUMNS, THIRD_OCTAVE_COLUMNS
from roomear.acoustics.bands import BandResolution
from roomear.acoustics.measurement import (
    MAX_DURATION_S,
    MEASUREMENT_FORMAT,
    Measurement,
    Sweep,
    check_band_resolution,
    get_columns,
    load_sweep,
    measure_channel,
    write_responses,
)
from roomear.acoustics.sweep import get_audio_format
from roomear.audio import AudioError
from roomear.corpus.clip_ids import create_clip_ids
from roomear.corpus.path_lists import Paths, list_paths
from roomear.errors import RoomearError, check_format_version
from roomear.io.filesystem import PathLike, get_canonical_path
from roomear.io.outputs import check_output
from roomear.io.tables import ARROW_TYPES, write_table
from roomear.io.urls import join_path, redact_url, split_query
from roomear.manifests.discovery import list_segments
from roomear.manifests.reader import open_segment
from roomear.manifests.segment import AudioSegment, is_audio
from roomear.parallel import WORKER_CRASH_MESSAGE, map_in_processes


@dataclass(frozen=True, kw_only=True)
class MeasurementConfig:
    """The options of `measure_corpus`.

    Attributes:
        inputs: Files, directories, manifests, URLs, or "-" for standard input.
        output: A .csv, .jsonl or .parquet file to write.
        sweep: The file that was played, if the inputs are recordings of it.
        channel: The only channel to measure, from 0; by default, all.
        bands: "third" adds third octaves to the octaves.
        save_response: A .wav or .flac file for the response of a single input, or a directory.
        kept_response_count: The number of rows, from the first on, that keep their `response`.
        audio_column: The audio column of a Parquet file or table that has several.
        jobs: The number of worker processes; by default, one per core.
        force: Replace outputs that roomear did not write.
    """

    inputs: Paths
    output: PathLike | None = None
    sweep: PathLike | None = None
    channel: int | None = None
    bands: BandResolution = "octave"
    save_response: PathLike | None = None
    kept_response_count: int = 0
    audio_column: str | None = None
    jobs: int | None = None
    force: bool = False


def _create_error_rows(
    segment: AudioSegment, message: str, bands: BandResolution
) -> list[Measurement]:
    return [_add_origin(Measurement(status="error", message=message, bands=bands), segment)]


def _add_origin(row: Measurement, segment: AudioSegment, channel: int | None = None) -> Measurement:
    has_end = segment.end_s < math.inf
    return replace(
        row,
        file=redact_url(segment.file),
        channel=channel,
        id=segment.id,
        start_s=segment.start_s if segment.start_s or has_end else None,
        end_s=segment.end_s if has_end else None,
    )


def _measure_segment(
    segment: AudioSegment, config: MeasurementConfig, sweep: Sweep | None
) -> list[Measurement]:
    try:
        if config.channel is not None:
            if segment.channels and config.channel not in segment.channels:
                raise AudioError(f"its manifest does not list channel {config.channel}")
            segment = replace(segment, channels=(config.channel,))
        with open_segment(segment) as reader:
            channels = reader.read(max_duration_s=MAX_DURATION_S)
    except AudioError as error:
        return _create_error_rows(segment, str(error), config.bands)
    warnings = segment.warning, reader.damage
    rows = (
        measure_channel(x, reader.sample_rate, sweep=sweep, bands=config.bands, warnings=warnings)
        for x in channels
    )
    indices = segment.channels or range(len(channels))
    return [_add_origin(row, segment, index) for row, index in zip(rows, indices, strict=True)]


def _list_response_paths(target: str, segments: Sequence[AudioSegment]) -> list[str]:
    if not is_audio(split_query(target)[0]):
        return [join_path(target, f"{name}.wav") for name in create_clip_ids(segments)]
    if len(segments) > 1:
        raise RoomearError(
            f"--save-response {redact_url(target)} is one file, but there are {len(segments)} "
            "inputs; name a directory"
        )
    get_audio_format(target)
    return [target]


def measure_corpus(
    config: MeasurementConfig, on_progress: Callable[[int, int], object] | None = None
) -> list[Measurement]:
    """Measure each channel of each input, in parallel.

    Args:
        config: The inputs, the outputs and the options.
        on_progress: Called with the numbers of completed and total inputs.

    Returns:
        The rows in input order. Audio that cannot be read or used has the status "error".

    Raises:
        RoomearError: An option, the sweep or a manifest is invalid, or an output cannot be written.
    """
    check_band_resolution(config.bands)
    inputs = list_paths(config.inputs)
    protected = [*inputs, *list_paths(config.sweep)]
    if config.output:
        check_output(config.output, "table", inputs=protected, force=config.force)
    sweep = load_sweep(config.sweep) if config.sweep else None
    sweep_path = config.sweep and get_canonical_path(config.sweep)
    segments = [  # a directory may hold the sweep beside its recordings
        segment
        for segment in list_segments(inputs, audio_column=config.audio_column)
        if not sweep or segment.file in inputs or get_canonical_path(segment.file) != sweep_path
    ]
    if not segments:
        raise RoomearError(f"found no audio but the sweep in {', '.join(map(redact_url, inputs))}")
    paths = []
    if config.save_response:
        paths = _list_response_paths(os.fspath(config.save_response), segments)
        # A saved response is roomear's own file, so its signature does not protect it as an input.
        sources = {get_canonical_path(segment.storage_path) for segment in segments} | {sweep_path}
        for path in paths:
            is_source = get_canonical_path(path) in sources
            check_output(path, "audio", inputs=[path] if is_source else [], force=config.force)
    results = map_in_processes(
        partial(_measure_segment, config=config, sweep=sweep),
        segments,
        config.jobs,
        on_crash=partial(_create_error_rows, message=WORKER_CRASH_MESSAGE, bands=config.bands),
    )
    measurements: list[Measurement] = []
    for index, rows in enumerate(results):
        if paths and any(row.response is not None for row in rows):
            write_responses(paths[index], rows)
        for row in rows:
            is_kept = len(measurements) < config.kept_response_count
            measurements.append(row if is_kept else replace(row, response=None))
        if on_progress:
            on_progress(index + 1, len(segments))
    if config.output:
        table = (row.as_dict() for row in measurements)
        write_table(config.output, table, get_columns(config.bands))
    return measurements


def is_measurement_table(path: PathLike) -> bool:
    """Return whether a table of results is `measure`'s rather than `estimate`'s.

    Raises:
        RoomearError: The table cannot be read.
    """
    from roomear.corpus.results import open_results

    return any(
        name.lower().startswith("iso_") for name in open_results(path).iterate_column_names()
    )


def read_measurements(path: PathLike) -> list[Measurement]:
    """Read a table that `measure_corpus` wrote, in any of its formats.

    Raises:
        RoomearError: The table cannot be read, or has a later format.
    """
    import pyarrow as pa

    from roomear.corpus.results import REQUIRED_COLUMNS
    from roomear.io.batch_reader import open_table

    schema = pa.schema({name: ARROW_TYPES[kind] for name, kind in get_columns("third").items()})
    batches = open_table(path, schema, REQUIRED_COLUMNS).read_batches(schema)
    measurements = []
    for row in (row for batch in batches for row in batch.to_pylist()):
        if (status := (row.pop("status") or "").strip().lower()) not in ("ok", "error"):
            continue  # an empty row, or a spreadsheet's totals
        check_format_version(path, "measurement", row.pop("format") or 0, MEASUREMENT_FORMAT)
        values = {name: row.pop(name) for name in list(row) if name in PARAMETER_COLUMNS}
        parameters = {name: x for name, x in values.items() if x is not None and math.isfinite(x)}
        measurements.append(
            Measurement(
                status="ok" if status == "ok" else "error",
                parameters=parameters,
                bands="octave" if parameters.keys().isdisjoint(THIRD_OCTAVE_COLUMNS) else "third",
                **row,
            )
        )
    return measurements
