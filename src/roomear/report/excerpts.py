"""Short excerpts of result rows as data URLs, so that a page plays them offline."""

import base64
import io
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import soundfile

from roomear.audio import resample
from roomear.errors import RoomearError
from roomear.manifests.discovery import locate_segment
from roomear.manifests.reader import read_segment
from roomear.schema import Estimate

EXCERPT_S = 8
EXCERPT_SAMPLE_RATE = 44_100
EXCERPT_PEAK = 0.7
MP3_COMPRESSION_LEVEL = 0.78  # 96 kbit/s at a constant bit rate
MAX_TOTAL_BYTES = 16_000_000  # leaves 4 MB of a 20 MB page for plots and tables


@dataclass(frozen=True)
class Excerpt:
    """An MP3 data URL, or the reason why there is none."""

    data_url: str | None = None
    error: str | None = None


def _encode_excerpt(row: Estimate) -> str:
    row_start_s = row.start_s or 0.0
    start_s = max(row_start_s, (row_start_s + (row.end_s or 0) - EXCERPT_S) / 2)
    segment = replace(
        locate_segment(row.file or "", row.id),
        start_s=start_s,
        end_s=min(start_s + EXCERPT_S, row.end_s or math.inf),
        channels=(row.channel or 0,),
    )
    samples = resample(*read_segment(segment), EXCERPT_SAMPLE_RATE)
    soundfile.write(
        buffer := io.BytesIO(),
        samples * (EXCERPT_PEAK / (np.abs(samples).max(initial=0) or 1)),
        EXCERPT_SAMPLE_RATE,
        format="MP3",
        bitrate_mode="CONSTANT",
        compression_level=MP3_COMPRESSION_LEVEL,
    )
    return "data:audio/mpeg;base64," + base64.b64encode(buffer.getvalue()).decode()


def encode_excerpts(
    rows: Mapping[int, Estimate],
    use_counts: Mapping[int, int],
    on_progress: Callable[[int, int], None] | None = None,
) -> dict[int, Excerpt]:
    """Encode the middle `EXCERPT_S` of each row's audio, until `MAX_TOTAL_BYTES` are used.

    Args:
        rows: By row index, the most important first.
        use_counts: How often the page embeds each row.
        on_progress: Called with the numbers of finished rows and of all rows.

    Returns:
        An excerpt for every row. Audio that cannot be read gives one with an `error`.
    """
    excerpts = {}
    total_bytes = 0
    for index, row in rows.items():
        try:
            data_url = _encode_excerpt(row)
        except RoomearError as error:
            excerpts[index] = Excerpt(error=str(error))
        else:
            total_bytes += len(data_url) * use_counts[index]
            is_full = total_bytes > MAX_TOTAL_BYTES
            excerpts[index] = Excerpt(error="the page is full") if is_full else Excerpt(data_url)
        if on_progress:
            on_progress(len(excerpts), len(rows))
    return excerpts
