"""Viterbi beam search over a graph whose input labels are tied states, counted from 1."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import kaldi_decoder
import kaldifst
import numpy as np

from roomear.audio import FloatArray

DECODING_BEAM = 13.0
DECODING_MAX_ACTIVE = 1200
MIN_ACTIVE = 50

type Fst = Any  # kaldifst has no type annotations


class BestPath(NamedTuple):
    """The result of a search.

    Attributes:
        states: The tied state of each frame.
        word_ids: The output labels.
        is_complete: Whether the path ends in a final state of the graph.
    """

    states: np.ndarray
    word_ids: list[int]
    is_complete: bool


@dataclass(frozen=True)
class SearchGraph:
    """An OpenFst transducer that can be searched, stored and pickled."""

    fst: Fst

    def __reduce__(self) -> tuple[Callable[[bytes], SearchGraph], tuple[bytes]]:
        return SearchGraph.from_bytes, (self.to_bytes(),)

    def to_bytes(self) -> bytes:
        """Return the graph in OpenFst's binary format."""
        with tempfile.TemporaryDirectory() as directory:
            if not kaldifst.StdConstFst(self.fst).write(str(path := Path(directory, "graph.fst"))):
                raise OSError(f"cannot write the graph to {path}")
            return path.read_bytes()

    @staticmethod
    def from_bytes(content: bytes) -> SearchGraph:
        """Invert `to_bytes`.

        Raises:
            ValueError: `content` is not a graph.
        """
        with tempfile.TemporaryDirectory() as directory:
            (path := Path(directory, "graph.fst")).write_bytes(content)
            if (fst := kaldifst.StdConstFst.read(str(path))) is None:
                raise ValueError("the content is not an OpenFst graph")
            return SearchGraph(fst)

    def find_best_path(self, scores: FloatArray, beam: float, max_active: int) -> BestPath:
        """Search the graph.

        Args:
            scores: Scaled log likelihoods, shape (frames, states).
            beam: The pruning threshold, in the units of `scores`.
            max_active: The maximum number of hypotheses in a frame.
        """
        options = kaldi_decoder.FasterDecoderOptions(beam, max_active, MIN_ACTIVE)
        search = kaldi_decoder.FasterDecoder(self.fst, options)
        search.decode(kaldi_decoder.DecodableCtc(np.ascontiguousarray(scores, np.float32)))
        has_path, path = search.get_best_path()
        if not has_path:
            return BestPath(np.empty(0, np.int16), [], is_complete=False)
        _, labels, word_ids, _ = kaldifst.get_linear_symbol_sequence(path)
        return BestPath(np.array(labels, np.int16) - 1, list(word_ids), search.reached_final())


@dataclass(frozen=True)
class Decoder:
    """A decoding graph, and the word of each of its output labels."""

    graph: SearchGraph
    words: list[str]

    def decode_scores(self, scores: FloatArray, acoustic_scale: float) -> str:
        """Return the most likely transcript of log likelihoods of shape (frames, states)."""
        path = self.graph.find_best_path(
            scores * acoustic_scale, DECODING_BEAM, DECODING_MAX_ACTIVE
        )
        return " ".join(self.words[word_id] for word_id in path.word_ids)
