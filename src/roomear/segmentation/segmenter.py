"""Cutting a stream of samples into clips, in memory that does not grow with its length."""

import dataclasses
from collections import defaultdict, deque
from collections.abc import Iterator

import numpy as np

from roomear.audio import FloatArray
from roomear.inference.analysis import ChunkAnalysis
from roomear.inference.chunking import HOP_S, Chunk, Chunker
from roomear.inference.estimator import Estimator, get_default_estimator
from roomear.limits import Limits
from roomear.segmentation.clips import Clip, estimate_clip, is_duplicate_channel
from roomear.segmentation.phrases import MIN_PAUSE_FRAMES, EdgePauses
from roomear.segmentation.planning import ClipRules, plan_clips
from roomear.segmentation.timeline import FRAME_S, Timeline, convert_to_frames

MIN_PLANNING_INTERVAL_S = 120.0
CONTEXT_S = 10.0  # before and after the clips that are decided, to detect acoustic changes
# The chunker waits for more sound while digital silence lasts. After this long, it is restarted.
MAX_CHUNKER_DELAY_S = 60.0
NO_FITTING_CLIP = "no pauses that give a clip of the allowed duration"
DUPLICATE_CHANNEL = "a copy of another channel"


class Segmenter:
    """Cuts one channel. The network runs once on each part of the audio.

    Args:
        estimator: The model. If it has no per-step outputs, the default model finds the cuts.
        rules: The durations and limits.
        sample_rate: The rate in Hz.
        index: The channel's index in the pushed blocks.
        start_s: The source time of the first sample.
        start_pause_s: The pause that a clip needs between the first sample and its speech.

    Attributes:
        dropped_s: The seconds of detected speech that are in no clip, by reason.
    """

    def __init__(
        self,
        estimator: Estimator,
        rules: ClipRules,
        sample_rate: float,
        index: int = 0,
        start_s: float = 0.0,
        start_pause_s: float = 0.0,
    ) -> None:
        self.dropped_s = defaultdict[str, float](float)
        self._estimator = estimator
        self._rules = rules
        self._analyzer, self._planning_rules = estimator.analyzer, rules
        if not (
            estimator.analyzer.backend.frames_per_step and "speech_logit" in estimator.model.outputs
        ):
            self._analyzer = get_default_estimator().analyzer
            self._planning_rules = dataclasses.replace(rules, limits=Limits())
        self._sample_rate = sample_rate
        self._index = index
        self._start_s = start_s
        self._start_pause = convert_to_frames(start_pause_s)
        self._chunker = Chunker(sample_rate, start_s)
        self._analyses: deque[ChunkAnalysis] = deque()
        self._blocks: deque[tuple[int, FloatArray]] = deque()  # each with its first sample's index
        self._sample_count = 0
        self._cursor = 0  # the first frame whose fate is undecided

    def _get_time_s(self, frame: int) -> float:
        return self._start_s + frame * FRAME_S

    def _get_end_s(self) -> float:
        return self._start_s + self._sample_count / self._sample_rate

    def _get_sample_index(self, frame: int) -> int:
        return min(round(frame * FRAME_S * self._sample_rate), self._sample_count)

    def _analyze(self, chunks: list[Chunk]) -> None:
        for analyses in self._analyzer.analyze(chunks):
            self._analyses += analyses

    def push(self, block: FloatArray) -> Iterator[Clip]:
        """Add `block`, shape (channels, samples), and yield the clips that are now decided."""
        self._blocks.append((self._sample_count, block))
        self._sample_count += block.shape[1]
        self._analyze(self._chunker.push(block[self._index]))
        lookahead_s = self._rules.max_duration + CONTEXT_S
        interval_s = max(MIN_PLANNING_INTERVAL_S, self._rules.max_duration)
        end_s = self._get_end_s()
        if end_s - self._get_time_s(self._cursor) < interval_s + 2 * lookahead_s:
            return
        known_s = self._analyses[-1].chunk.times_s[-1] + HOP_S if self._analyses else 0.0
        if not self._analyses or end_s - known_s > MAX_CHUNKER_DELAY_S:
            self._analyze(self._chunker.finish())
            self._chunker, known_s = Chunker(self._sample_rate, end_s), end_s
        last_frame = convert_to_frames(known_s - lookahead_s - self._start_s)
        yield from self._cut(known_s, last_frame, MIN_PAUSE_FRAMES)

    def finish(self, end_pause_s: float = 0.0) -> Iterator[Clip]:
        """Yield the remaining clips. A cut at the end needs `end_pause_s` after the speech."""
        self._analyze(self._chunker.finish())
        end_s = self._get_end_s()
        last_frame = convert_to_frames(end_s - self._start_s) + 2
        yield from self._cut(end_s, last_frame, convert_to_frames(end_pause_s))

    def _cut(self, end_s: float, last_frame: int, end_pause: int) -> Iterator[Clip]:
        """Plan up to `end_s`, yield the clips that stop by `last_frame`, and advance the cursor."""
        if self._analyses:
            origin = self._get_origin()
            timeline = Timeline.from_analyses(
                self._analyses,
                self._get_time_s(origin),
                end_s,
                lambda start, stop: self._measure_variance(origin + start, origin + stop),
            )
            edge_pauses = EdgePauses(MIN_PAUSE_FRAMES if origin else self._start_pause, end_pause)
            clips, phrases, violations = plan_clips(
                timeline,
                self._analyzer.backend,
                self._planning_rules,
                edge_pauses,
                self._cursor - origin,
            )
            reasons = np.array([violation or NO_FITTING_CLIP for violation in violations], object)
            phrase_starts = phrases.starts + origin
            for start, stop in (clips + origin).tolist():
                if stop > last_frame:
                    last_frame = min(last_frame, start)
                    break
                outcome = self._create_clip(start, stop)
                is_kept = isinstance(outcome, Clip)
                reasons[slice(*phrase_starts.searchsorted([start, stop]))] = (
                    "" if is_kept else outcome
                )
                if isinstance(outcome, Clip):
                    yield outcome
            for index in range(*phrase_starts.searchsorted([self._cursor, last_frame])):
                if reasons[index]:
                    frame_count = int(phrases.stops[index] - phrases.starts[index])
                    self.dropped_s[reasons[index]] += frame_count * FRAME_S
        self._advance_cursor(last_frame)

    def _advance_cursor(self, frame: int) -> None:
        self._cursor = frame
        context_start_s = self._get_time_s(frame) - CONTEXT_S
        while self._analyses and self._analyses[0].chunk.times_s[-1] < context_start_s:
            self._analyses.popleft()
        first_sample = self._get_sample_index(self._get_origin())
        while len(self._blocks) > 1 and self._blocks[1][0] <= first_sample:
            self._blocks.popleft()

    def _get_origin(self) -> int:
        """Return the first frame that is still needed, for a clip or as context."""
        if not self._analyses:
            return self._cursor
        first_s = self._analyses[0].chunk.times_s[0]
        return min(self._cursor, int((first_s - self._start_s) / FRAME_S))

    def _read_samples(self, start: int, stop: int) -> FloatArray:
        """Return all channels between two sample indices, shape (channels, samples)."""
        parts = [
            block[:, max(0, start - offset) : stop - offset]
            for offset, block in self._blocks
            if offset < stop and start < offset + block.shape[1]
        ]
        return np.concatenate(parts, axis=1) if len(parts) > 1 else parts[0]

    def _measure_variance(self, start_frame: int, stop_frame: int) -> np.ndarray:
        bounds = np.array([self._get_sample_index(k) for k in range(start_frame, stop_frame + 1)])
        samples = self._read_samples(int(bounds[0]), int(bounds[-1]))[self._index]
        offsets, counts = bounds[:-1] - bounds[0], np.diff(bounds)
        means = np.add.reduceat(samples, offsets) / counts
        mean_squares = np.add.reduceat(np.square(samples), offsets) / counts
        return np.asarray(np.maximum(mean_squares - means**2, 0))

    def _create_clip(self, start_frame: int, stop_frame: int) -> Clip | str:
        """Return the clip between two frames, or the reason to drop it."""
        start, stop = self._get_sample_index(start_frame), self._get_sample_index(stop_frame)
        channels = self._read_samples(start, stop)
        if is_duplicate_channel(channels, self._index):
            return DUPLICATE_CHANNEL
        samples, rate = channels[self._index], self._sample_rate
        if len(samples) < self._rules.min_duration * rate:  # the last frame may be incomplete
            return NO_FITTING_CLIP
        start_s, end_s = self._start_s + start / rate, self._start_s + stop / rate
        if self._analyzer is self._estimator.analyzer:
            estimate = estimate_clip(self._analyzer.backend, self._analyses, samples, rate, start_s)
        else:
            estimate = self._estimator.estimate(samples, rate)
        estimate = dataclasses.replace(
            estimate, start_s=round(start_s, 6), end_s=round(end_s, 6), segments=(), evidence=None
        )
        return self._rules.limits.find_violation(estimate) or Clip(estimate, samples, rate)
