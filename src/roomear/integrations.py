"""Adding estimates to other libraries' data: Hugging Face data sets and lhotse cuts."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from roomear.errors import RoomearError
from roomear.inference.estimator import Estimator, get_default_estimator
from roomear.schema import Estimate

CUT_FIELDS = ("c50_db", "t60_s", "drr_db", "snr_db", "sti", "c50_low_db", "c50_high_db", "speech_s")


def dataspeech_columns(
    example: Mapping[str, Any],
    audio_column: str = "audio",
    estimator: Estimator | None = None,
    *,
    audio_column_name: str | None = None,
) -> dict[str, Any]:
    """Compute dataspeech's columns, as a function for `datasets.Dataset.map`, batched or not.

    Args:
        example: A row, or a batch of rows.
        audio_column: The column that holds the audio, decoded or not.
        estimator: The estimator to use; by default that of the default model.
        audio_column_name: dataspeech's name for `audio_column`.

    Returns:
        `snr` and `c50` in dB, and `speech_duration` in seconds. Audio without an estimate gets
        NaN, NaN and 0, because `datasets` cannot infer the type of a column that starts with None.

    Raises:
        RoomearError: If `example` lacks the audio column.
    """
    column = audio_column_name or audio_column
    if column not in example:
        raise RoomearError(f"there is no audio column {column!r}; the columns are {list(example)}")
    audio, estimate = example[column], (estimator or get_default_estimator()).estimate
    is_batch = isinstance(audio, list)
    rows = [
        Estimate(status="error") if value is None else estimate(value)
        for value in (audio if is_batch else [audio])
    ]
    columns = {
        "snr": [math.nan if row.snr_db is None else row.snr_db for row in rows],
        "c50": [math.nan if row.c50_db is None else row.c50_db for row in rows],
        "speech_duration": [row.speech_s or 0.0 for row in rows],
    }
    return columns if is_batch else {name: values[0] for name, values in columns.items()}


def _add_custom_fields(cut: Any, fields: dict[str, Any]) -> Any:
    if not hasattr(cut, "tracks"):
        return dataclasses.replace(cut, custom=(cut.custom or {}) | fields)
    first, *others = cut.tracks  # a mixed cut exposes the custom fields of its tracks
    track = dataclasses.replace(first, cut=_add_custom_fields(first.cut, fields))
    return dataclasses.replace(cut, tracks=[track, *others])


def annotate_cuts(cuts: Iterable[Any], estimator: Estimator | None = None) -> Iterator[Any]:
    """Yield a copy of each lhotse cut with the estimate of its first channel that has speech.

    Args:
        cuts: A `CutSet`, or any iterable of cuts.
        estimator: The estimator to use; by default that of the default model.

    Yields:
        Cuts whose `custom` has `CUT_FIELDS`, `roomear_status` and `roomear_model`.
    """
    for cut in cuts:
        row = (estimator or get_default_estimator()).estimate(cut.load_audio(), cut.sampling_rate)
        fields = {name: getattr(row, name) for name in CUT_FIELDS}
        yield _add_custom_fields(
            cut, fields | {"roomear_status": row.status, "roomear_model": row.model}
        )
