"""Estimating the segments of one audio file."""

import dataclasses
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from roomear.audio import AudioError
from roomear.corpus.groups import ScopedEstimate
from roomear.corpus.processor import FileProcessor
from roomear.corpus.tasks import Task
from roomear.inference.estimator import Estimator
from roomear.inference.pipeline import AudioRequest
from roomear.inference.windows import Span, Windows
from roomear.io.urls import redact_text, redact_url
from roomear.manifests.reader import open_recording
from roomear.manifests.segment import AudioSegment
from roomear.schema import COLUMNS, Estimate


def select_channels(segment: AudioSegment, channel: int | None) -> tuple[int, ...] | None:
    """Return the channels to process. A manifest's single channel takes precedence."""
    if channel is None or len(segment.channels or ()) == 1:
        return segment.channels
    return (channel,)


@dataclass(frozen=True)
class EstimationWorker(FileProcessor[ScopedEstimate]):
    """The estimator, and every option that changes a row.

    Attributes:
        estimator: The model.
        channel: The only channel to estimate; None means all.
        windows: The windows within each segment; None means one row for the segment.
        keeps_evidence: Whether rows keep the statistics that pooling needs.
        adds_whole_row: Whether each segment's windows follow a row for the whole segment, with
            its speech segments.
    """

    estimator: Estimator
    channel: int | None = None
    windows: Windows | None = None
    keeps_evidence: bool = False
    adds_whole_row: bool = False

    def get_key(self) -> str:
        """Return the model's name and hash, the options and the columns."""
        return repr((vars(self) | {"estimator": self.estimator.model.name}, list(COLUMNS)))

    def _get_span(self, segment: AudioSegment) -> Span:
        channels = select_channels(segment, self.channel)
        return Span(segment.start_s, segment.end_s, channels, self.windows)

    def _label_row(self, row: Estimate, segment: AudioSegment) -> ScopedEstimate:
        message = "; ".join(filter(None, (row.message, segment.warning)))
        labeled = dataclasses.replace(
            row,
            file=redact_url(segment.file),
            id=segment.id and redact_url(segment.id),
            group=segment.values.get("group") or None,
            message=redact_text(message) if message else None,
            segments=row.segments if self.adds_whole_row else (),
            evidence=row.evidence if self.keeps_evidence else None,
        )
        return ScopedEstimate(labeled, segment.values.get("scope", ""))

    def _list_spans(self, task: Task) -> list[tuple[AudioSegment, Span]]:
        pairs = []
        for segment in task:
            span = self._get_span(segment)
            if self.adds_whole_row:
                pairs.append((segment, span._replace(windows=None)))
            pairs.append((segment, span))
        return pairs

    def _estimate_tasks(self, tasks: Sequence[Task]) -> list[list[ScopedEstimate]]:
        """Estimate all `tasks` together, so that their chunks share calls to the model."""
        pairs = [self._list_spans(task) for task in tasks]
        errors: dict[int, str] = {}

        def iterate_requests() -> Generator[AudioRequest]:
            for index, task in enumerate(tasks):
                with ExitStack() as stack:
                    try:
                        reader = stack.enter_context(open_recording(task[0]))
                    except AudioError as error:
                        errors[index] = str(error)
                    else:
                        yield AudioRequest(reader, [span for _, span in pairs[index]])

        with closing(iterate_requests()) as requests:
            results = iter(self.estimator.estimate_batch(requests))
        return [
            self.create_error_rows(task, errors[index])
            if index in errors
            else [
                self._label_row(row, segment)
                for (segment, _), rows in zip(pairs[index], next(results), strict=True)
                for row in rows
            ]
            for index, task in enumerate(tasks)
        ]

    def process(self, task: Task) -> list[ScopedEstimate]:
        """Return the rows of each segment, by channel and then by time."""
        return self._estimate_tasks([task])[0]

    def process_batch(self, tasks: Sequence[Task]) -> list[list[ScopedEstimate]]:
        """Return the rows of each task. After an unexpected exception, tasks run one by one."""
        if len(tasks) > 1:
            with suppress(Exception):
                return self._estimate_tasks(tasks)
        return super().process_batch(tasks)

    def create_error_rows(self, task: Task, message: str) -> list[ScopedEstimate]:
        """Return one error row per segment."""
        create_row = partial(self.estimator.create_error_row, None, message)
        return [self._label_row(create_row(self._get_span(segment)), segment) for segment in task]

    def encode_row(self, row: ScopedEstimate) -> Any:
        """Return the columns, speech segments, evidence and scope as a list."""
        estimate = row.estimate
        evidence = None if estimate.evidence is None else estimate.evidence.tolist()
        return [*estimate.as_dict().values(), estimate.segments, evidence, row.scope]

    def decode_row(self, value: Any) -> ScopedEstimate:
        """Invert `encode_row`."""
        *cells, segments, evidence, scope = value
        estimate = Estimate(
            **dict(zip(COLUMNS, cells, strict=True)),
            segments=tuple(map(tuple, segments)),
            evidence=None if evidence is None else np.array(evidence),
        )
        return ScopedEstimate(estimate, scope)

    def is_reusable(self, rows: list[ScopedEstimate]) -> bool:
        """Return whether no row is an error, which may have been a passing I/O failure."""
        return all(row.estimate.status != "error" for row in rows)
