"""Rendering utterances with impulse responses and noise. A clip is one such rendering."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain

import numpy as np

from roomear.asr.datasets import Utterance
from roomear.asr.stage_cache import hash_content
from roomear.audio import FloatArray
from roomear.parallel import map_in_processes
from roomear.schema import MAX_C50_DB
from roomear.simulation.mixing import LabeledRIR, generate_noise, mix_scene
from roomear.simulation.sources import load_segment_audio

SNR_DB = 20

type RIRAssignment = Sequence[Sequence[LabeledRIR | None]]  # per utterance; None leaves it clean


@dataclass(frozen=True)
class NoisePool:
    """Noise recordings at 16 kHz. Without any, synthetic noise is used."""

    recordings: Sequence[FloatArray] = ()

    @cached_property
    def content_hash(self) -> str:
        """A hash of all samples."""
        return hash_content(*self.recordings)


@dataclass(frozen=True)
class AugmentedDataset:
    """Clips that are rendered on demand, in the order of `rirs`.

    Attributes:
        name: For stage names and messages.
        utterances: The clean speech.
        rirs: The impulse responses of each utterance's clips.
        noise: Added at `SNR_DB` to each clip that has an impulse response.
        seed: Selects the noise excerpts.
    """

    name: str
    utterances: Sequence[Utterance]
    rirs: RIRAssignment
    noise: NoisePool
    seed: tuple[int, ...]

    @classmethod
    def from_clean_speech(cls, name: str, utterances: Sequence[Utterance]) -> AugmentedDataset:
        """Return a dataset with one unprocessed clip per utterance."""
        return cls(name, utterances, [[None]] * len(utterances), NoisePool(), ())

    @cached_property
    def content_hash(self) -> str:
        """A hash that changes whenever any clip's audio or transcript does."""
        unique_rirs = {id(rir): rir.h for rir in chain.from_iterable(self.rirs) if rir}
        rir_hashes = {key: hash_content(samples) for key, samples in unique_rirs.items()}
        return hash_content(
            [utterance.content_hash for utterance in self.utterances],
            [[rir_hashes.get(id(rir)) for rir in rirs] for rirs in self.rirs],
            self.noise.content_hash,
            self.seed,
        )

    @cached_property
    def utterance_indices(self) -> np.ndarray:
        """The utterance of each clip, shape (clips,)."""
        return np.repeat(np.arange(len(self.rirs)), list(map(len, self.rirs)))

    @cached_property
    def true_c50_db(self) -> np.ndarray:
        """The C50 of each clip's impulse response, or `MAX_C50_DB` without one, shape (clips,)."""
        return np.array(
            [rir.c50_db if rir else MAX_C50_DB for rir in chain.from_iterable(self.rirs)]
        )

    def render_utterance(self, index: int) -> Iterator[FloatArray]:
        """Yield the clips of the utterance `index`, at 16 kHz and aligned with the clean speech."""
        dry = load_segment_audio(self.utterances[index].segment)
        rng = np.random.default_rng([*self.seed, index])
        for rir in self.rirs[index]:
            if rir is None or not len(dry):
                yield dry
            else:
                noise = generate_noise(rng, "recorded", len(dry), self.noise.recordings)
                yield mix_scene(dry, rir.h, noise, SNR_DB)

    def _map_utterance[T](self, function: Callable[[FloatArray], T], index: int) -> list[T]:
        return list(map(function, self.render_utterance(index)))

    def map_clips[T](self, function: Callable[[FloatArray], T], jobs: int) -> list[T]:
        """Return the picklable `function` of each clip's audio, computed in `jobs` processes."""
        map_utterance = partial(self._map_utterance, function)
        return list(
            chain.from_iterable(map_in_processes(map_utterance, range(len(self.rirs)), jobs))
        )
