"""Groups of segments, such as a speaker's utterances: assigning, pooling and summarizing them."""

import dataclasses
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

from roomear.errors import RoomearError
from roomear.inference.estimator import Estimator
from roomear.io.urls import redact_url, split_query
from roomear.manifests.segment import AudioSegment
from roomear.schema import COLUMNS, ROOM_COLUMNS, Estimate

POOL_SIZE = 1000  # rows that are held before their statistics are summed
SUMMARY_COLUMNS = {"group": str, "hours": float, "row_count": int} | {
    name: kind for name, kind in COLUMNS.items() if name not in ("id", "start_s", "end_s")
}


class ScopedEstimate(NamedTuple):
    """A row, and the manifest or recording within which the name of its group is unique."""

    estimate: Estimate
    scope: str


@dataclass(frozen=True)
class GroupSummary:
    """One channel of one group.

    Attributes:
        estimate: The pooled estimate. Its `group` is the name, and its `file` is the manifest or
            recording that defines the name.
        hours: The duration of the rows that could be read.
        row_count: The number of those rows.
    """

    estimate: Estimate
    hours: float
    row_count: int

    def as_dict(self) -> dict[str, Any]:
        """Return the values of `SUMMARY_COLUMNS`."""
        values = self.estimate.as_dict() | {"hours": self.hours, "row_count": self.row_count}
        return {name: values[name] for name in SUMMARY_COLUMNS}


def assign_groups(
    segments: Iterable[AudioSegment], column: str, *, is_diarized: bool
) -> Iterator[AudioSegment]:
    """Replace each segment's `values` by its "group" and that name's "scope".

    Args:
        segments: Segments with their value of `column`, if they have one.
        column: A manifest column. "recording" and "folder" default to the audio's path.
        is_diarized: Whether speakers come from RTTM files, whose labels are per recording.

    Raises:
        RoomearError: A readable segment has no value for `column`.
    """
    for segment in segments:
        name, scope = segment.values.get(column, ""), segment.manifest or ""
        if is_diarized and column == "speaker":
            scope = segment.file
        elif not name and column == "recording":
            name, scope = segment.file, ""
        elif not name and column in ("folder", "directory"):
            name, scope = os.path.dirname(split_query(segment.file)[0]) or ".", ""
        elif not name and not segment.error:
            raise RoomearError(
                f"{segment.id or redact_url(segment.file)} has no {column} to group by; "
                "name a column of the manifest, `recording` or `folder`, or pass --rttm"
            )
        values = {"group": redact_url(name), "scope": redact_url(scope)}
        yield dataclasses.replace(segment, values=values)


@dataclass
class _ChannelTotal:
    estimates: list[Estimate] = field(default_factory=list)
    duration_s: float = 0.0
    row_count: int = 0


def _summarize_name(
    rows: Iterable[ScopedEstimate], estimator: Estimator
) -> Iterator[tuple[str, GroupSummary]]:
    """Yield the scope and summary of each scope and channel in rows that share a group name."""
    totals: dict[str, defaultdict[int | None, _ChannelTotal]] = {}
    error_counts = defaultdict[str, int](int)
    name = None
    for row, scope in rows:
        name, channels = row.group, totals.setdefault(scope, defaultdict(_ChannelTotal))
        if row.status == "error":
            error_counts[scope] += 1
            continue
        total = channels[row.channel]
        total.row_count += 1
        total.duration_s += (row.end_s or 0) - (row.start_s or 0)
        total.estimates.append(row)
        if len(total.estimates) > POOL_SIZE:
            total.estimates = [estimator.pool(total.estimates)]
    for scope, channels in totals.items():
        labels: dict[str, Any] = {
            "group": f"{scope}:{name}" if name and scope and len(totals) > 1 else name,
            "file": scope or name,
        }
        if error_counts[scope]:
            labels["message"] = f"{error_counts[scope]} row(s) could not be read"
        if not channels:
            failure = Estimate(status="error", model=estimator.model.name, **labels)
            yield scope, GroupSummary(failure, 0.0, 0)
        for channel in sorted(channels, key=lambda channel: channel or 0):
            total = channels[channel]
            pooled = dataclasses.replace(estimator.pool(total.estimates), channel=channel, **labels)
            yield scope, GroupSummary(pooled, round(total.duration_s / 3600, 8), total.row_count)


def summarize_groups(
    rows: Iterable[ScopedEstimate], estimator: Estimator
) -> Iterator[GroupSummary]:
    """Yield one summary per group and channel, with memory that does not grow with `rows`.

    A name that occurs in several scopes becomes `scope:name`.
    """
    from roomear.io.disk_map import DiskGroups

    with DiskGroups[ScopedEstimate]() as groups:
        groups.extend((row.estimate.group, row) for row in rows)
        for group in groups:
            yield from (summary for _, summary in _summarize_name(group, estimator))


def pool_groups(rows: Iterable[ScopedEstimate], estimator: Estimator) -> Iterator[Estimate]:
    """Yield `rows` in order, each `ok` one with the room parameters of its group and channel.

    The SNR is not the room's, so each row keeps its own. A name that occurs in several scopes
    becomes `scope:name`.
    """
    from roomear.io.disk_map import DiskGroups, DiskMap

    def iterate_values(group: Iterator[ScopedEstimate]) -> Iterator[tuple[str, str]]:
        first = next(group)
        for scope, summary in _summarize_name(chain([first], group), estimator):
            values = {name: getattr(summary.estimate, name) for name in ("group", *ROOM_COLUMNS)}
            yield ascii((scope, first.estimate.group, summary.estimate.channel)), json.dumps(values)

    with DiskGroups[ScopedEstimate]() as groups:
        groups.extend((row.estimate.group, row) for row in rows)
        with DiskMap(chain.from_iterable(map(iterate_values, groups)), "the groups") as pooled:
            for row, scope in groups.iterate_values():
                values = json.loads(pooled.get(ascii((scope, row.group, row.channel))) or "{}")
                if row.status != "ok":
                    values = {"group": values.get("group", row.group)}
                yield dataclasses.replace(row, **values)
