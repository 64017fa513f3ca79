"""Flat-start training: from transcripts and clean speech to tied states and a forced alignment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from roomear.asr.decoder import SearchGraph
from roomear.asr.gmm import DiagonalGMM, fit_gmms
from roomear.asr.graphs import build_alignment_graph
from roomear.asr.lexicon import SILENCE_ID, Vocabulary
from roomear.asr.state_frames import StateFrames
from roomear.asr.tying import (
    STATES_PER_PHONE,
    build_monophone_tying,
    count_tied_states,
    extract_contexts,
    tie_states,
)
from roomear.audio import FloatArray
from roomear.errors import RoomearError
from roomear.parallel import map_in_processes

MONOPHONE_COMPONENT_COUNTS = (1, 1, 1, 1, 2, 2, 2, 4, 4, 8)  # in each iteration
TRIPHONE_COMPONENT_COUNTS = (4, 8)
FLAT_START_FRAMES = 150_000  # all monophone iterations but the last use the shortest utterances
ALIGNMENT_BEAM = 250.0
ALIGNMENT_MAX_ACTIVE = 400
FRAMES_PER_HOUR = 360_000
LEAVES_AT_ONE_HOUR = 280
LEAF_GROWTH_EXPONENT = 0.85  # the number of tied states grows as this power of the duration
MAX_LEAVES = 4000

type Transcript = tuple[int, ...]  # word ids
type StateSequences = dict[int, np.ndarray]  # by utterance index


class Alignment(NamedTuple):
    """A state tying and the forced alignment of a corpus.

    Attributes:
        tying: See `roomear.asr.tying`.
        states: The tied state of each frame of each utterance; all -1 where alignment failed.
    """

    tying: np.ndarray
    states: list[np.ndarray]


@dataclass
class _ForcedAligner:
    """Aligns utterances under one tying. `graphs` holds those that were compiled in advance."""

    vocabulary: Vocabulary
    tying: np.ndarray
    graphs: dict[Transcript, tuple[SearchGraph, np.ndarray]] = field(default_factory=dict)

    def compile_graph(self, transcript: Transcript) -> tuple[SearchGraph, np.ndarray]:
        """Return the graph of `transcript`, and the only states that need a score in it."""
        variants = (entry for word in transcript for entry in self.vocabulary.pronunciations[word])
        phones = sorted({SILENCE_ID}.union(*variants))
        states = self.tying[np.ix_(phones, range(STATES_PER_PHONE), [0, *phones], [0, *phones])]
        return build_alignment_graph(self.vocabulary, transcript, self.tying), np.unique(states)

    def align_utterance(
        self, gmm: DiagonalGMM, utterance: tuple[Transcript, FloatArray]
    ) -> np.ndarray | None:
        """Return the state of each frame, or None if no path reaches the transcript's end."""
        transcript, frames = utterance
        graph, states = self.graphs.get(transcript) or self.compile_graph(transcript)
        scores = np.zeros((len(frames), len(gmm.weights)), np.float32)
        scores[:, states] = gmm[states].compute_log_likelihoods(frames)
        path = graph.find_best_path(scores, ALIGNMENT_BEAM, ALIGNMENT_MAX_ACTIVE)
        return path.states if path.is_complete else None


def _align_uniformly(vocabulary: Vocabulary, transcript: Transcript, length: int) -> np.ndarray:
    word_phones = (phone for word in transcript for phone in vocabulary.pronunciations[word][0])
    phones = np.array([SILENCE_ID, *word_phones, SILENCE_ID])
    states = (STATES_PER_PHONE * (phones[:, None] - 1) + np.arange(STATES_PER_PHONE)).ravel()
    return np.asarray(states[np.arange(length) * len(states) // length], np.int16)


def _run_viterbi_iteration(
    aligner: _ForcedAligner,
    utterances: Mapping[int, tuple[Transcript, FloatArray]],
    states: StateSequences,
    component_count: int,
    jobs: int,
) -> StateSequences:
    """Train mixtures on the alignment `states`, and align `utterances` with them."""
    state_frames = StateFrames.from_clips(
        (utterances[index][1] for index in states),
        list(states.values()),
        count_tied_states(aligner.tying),
    )
    (gmm,) = fit_gmms(state_frames, [component_count], jobs)
    paths = map_in_processes(partial(aligner.align_utterance, gmm), utterances.values(), jobs)
    aligned = {
        index: path for index, path in zip(utterances, paths, strict=True) if path is not None
    }
    if not aligned:
        raise RoomearError("alignment failed: no utterance is long enough for its transcript")
    return aligned


def train_alignment(
    vocabulary: Vocabulary,
    transcripts: Sequence[Transcript],
    features: Sequence[FloatArray],
    jobs: int = 1,
) -> Alignment:
    """Train monophones from a flat start, tie triphone states, and align with the triphones.

    Args:
        vocabulary: The pronunciations.
        transcripts: The word ids of each utterance.
        features: The MFCCs of each utterance, shape (frames, 39).
        jobs: The number of worker processes.

    Raises:
        RoomearError: No utterance can be aligned.
    """
    order = sorted(range(len(features)), key=lambda index: len(features[index]))
    utterances = {index: (transcripts[index], features[index]) for index in order}
    frame_totals = np.cumsum([len(features[index]) for index in order])
    subset_size = 1 + np.searchsorted(frame_totals, FLAT_START_FRAMES)
    subset = {index: utterances[index] for index in order[:subset_size]}

    aligner = _ForcedAligner(vocabulary, build_monophone_tying(len(vocabulary.phones)))
    aligner.graphs = {words: aligner.compile_graph(words) for words, _ in subset.values()}
    states = {
        index: _align_uniformly(vocabulary, transcript, len(frames))
        for index, (transcript, frames) in subset.items()
    }
    for component_count in MONOPHONE_COMPONENT_COUNTS[:-1]:
        states = _run_viterbi_iteration(aligner, subset, states, component_count, jobs)
    last_component_count = MONOPHONE_COMPONENT_COUNTS[-1]
    states = _run_viterbi_iteration(aligner, utterances, states, last_component_count, jobs)

    contexts = {index: extract_contexts(path) for index, path in states.items()}
    hours = sum(map(len, states.values())) / FRAMES_PER_HOUR
    tying = tie_states(
        np.concatenate(list(contexts.values())),
        np.concatenate([features[index] for index in contexts]),
        len(vocabulary.phones),
        min(MAX_LEAVES, int(LEAVES_AT_ONE_HOUR * hours**LEAF_GROWTH_EXPONENT)),
    )
    aligner = _ForcedAligner(vocabulary, tying)
    states = {index: tying[tuple(context.T)] for index, context in contexts.items()}
    for component_count in TRIPHONE_COMPONENT_COUNTS:
        states = _run_viterbi_iteration(aligner, utterances, states, component_count, jobs)
    return Alignment(
        tying,
        [states.get(index, np.full(len(x), -1, np.int16)) for index, x in enumerate(features)],
    )
