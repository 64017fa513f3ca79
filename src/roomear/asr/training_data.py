"""The datasets that systems are trained, tuned and tested on. None depends on the systems."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import get_args
from zlib import crc32

import numpy as np

from roomear.asr import datasets, protocols
from roomear.asr.augmentation import AugmentedDataset, NoisePool
from roomear.asr.config import BaseConfig, ExperimentConfig, Protocol
from roomear.asr.stage_cache import hash_content
from roomear.errors import RoomearError
from roomear.io.filesystem import PathLike
from roomear.simulation.mixing import LabeledRIR, label_rirs
from roomear.simulation.sources import load_noises, load_rirs

SYNTHETIC_RIR_COUNT = 300


class _RandomStream(IntEnum):
    """The second element of a seed, so that each purpose draws independent numbers."""

    TRAINING_RIRS = 0
    TRAINING_ASSIGNMENT = 1
    BIN_ASSIGNMENT = 2
    TRAINING_NOISE = 3
    VALIDATION_NOISE = 4
    TEST_RIRS = 5
    TEST_ASSIGNMENT = 6
    TEST_NOISE = 7
    BIN_NOISE = 8


@dataclass(frozen=True)
class TrainingData:
    """Everything that systems are trained and tuned on.

    Attributes:
        protocol: How `reverberant` was rendered, and how the models of C50 bins are trained.
        seed: The random seed.
        language: The vocabulary and the n-grams.
        rirs: The impulse responses of the training speech.
        clean: The training speech, unprocessed.
        reverberant: The training speech with reverberation and noise.
        validation: Held-out speech, three quarters of it in held-out rooms.
        clean_validation: The same speech, unprocessed.
    """

    protocol: Protocol
    seed: int
    language: datasets.Language
    rirs: Sequence[LabeledRIR]
    clean: AugmentedDataset
    reverberant: AugmentedDataset
    validation: AugmentedDataset
    clean_validation: AugmentedDataset

    @cached_property
    def content_hash(self) -> str:
        """A hash of all attributes."""
        parts = self.language, self.reverberant, self.validation
        hashes = (part.content_hash for part in parts)
        return hash_content(self.protocol, self.seed, *hashes, *(rir.h for rir in self.rirs))

    @property
    def c50_range_db(self) -> tuple[float, float]:
        """The lowest and highest true C50 of `rirs`."""
        return min(rir.c50_db for rir in self.rirs), max(rir.c50_db for rir in self.rirs)

    def create_bin_dataset(self, c50_range: protocols.C50Range) -> AugmentedDataset:
        """Return one more rendering of all training speech, with the responses in `c50_range`."""
        name = "speech from {:g} to {:g} dB".format(*c50_range)
        bin_seed = crc32(name.encode())  # layouts that share a bin share its data
        rng = np.random.default_rng([self.seed, _RandomStream.BIN_ASSIGNMENT, bin_seed])
        rirs = protocols.assign_single_rirs(len(self.clean.utterances), self.rirs, rng, c50_range)
        seed = self.seed, _RandomStream.BIN_NOISE, bin_seed
        return replace(self.reverberant, name=name, rirs=rirs, seed=seed)


def _load_noise_pool(inputs: Sequence[PathLike]) -> NoisePool:
    return NoisePool(list(load_noises(inputs).values()))


def load_training_data(
    corpus: PathLike, config: BaseConfig, protocol: Protocol = "default"
) -> TrainingData:
    """Read the training inputs, and assign impulse responses to utterances.

    Args:
        corpus: The training corpus.
        config: Its `rirs`, `noise`, `lexicon`, `lm` and `seed` are used.
        protocol: See `ExperimentConfig`.

    Raises:
        RoomearError: An input is invalid, or `protocol` is unknown.
    """
    if protocol not in (known_protocols := get_args(Protocol.__value__)):
        raise RoomearError(f"protocol must be one of {known_protocols}; got {protocol!r}")
    training, validation = datasets.split_validation(datasets.read_corpus(corpus))
    lexicon = config.lexicon or datasets.find_corpus_file(
        corpus, datasets.LEXICON_PATTERNS, "--lexicon"
    )
    lm = config.lm or datasets.find_corpus_file(corpus, datasets.LANGUAGE_MODEL_PATTERNS, "--lm")
    language = datasets.load_language(
        os.fspath(lexicon) if lexicon else None, os.fspath(lm) if lm else None, training, validation
    )
    seed, noise = config.seed, _load_noise_pool(config.noise)
    rirs, validation_rirs = protocols.split_rirs(
        label_rirs(load_rirs(config.rirs), SYNTHETIC_RIR_COUNT, [seed, _RandomStream.TRAINING_RIRS])
    )
    rng = np.random.default_rng([seed, _RandomStream.TRAINING_ASSIGNMENT])
    if protocol == "paper":
        rirs = protocols.select_paper_rirs(rirs)
        assignment = protocols.assign_single_rirs(len(training), rirs, rng)
    else:
        assignment = protocols.assign_covering_rirs(len(training), rirs, rng)
    return TrainingData(
        protocol,
        seed,
        language,
        rirs,
        clean=AugmentedDataset.from_clean_speech("clean speech", training),
        reverberant=AugmentedDataset(
            "reverberant speech", training, assignment, noise, (seed, _RandomStream.TRAINING_NOISE)
        ),
        validation=AugmentedDataset(
            "validation speech",
            validation,
            protocols.assign_validation_rirs(len(validation), validation_rirs, rng),
            noise,
            (seed, _RandomStream.VALIDATION_NOISE),
        ),
        clean_validation=AugmentedDataset.from_clean_speech("clean validation speech", validation),
    )


def load_test_data(
    corpus: PathLike, config: ExperimentConfig, training_noise: NoisePool
) -> AugmentedDataset:
    """Read the test inputs, and give each utterance one clip per condition.

    Args:
        corpus: The test corpus.
        config: Its `test_rirs`, `test_noise` and `seed` are used.
        training_noise: Used if there is no `test_noise`.

    Raises:
        RoomearError: An input is invalid, or a condition has no impulse response.
    """
    seed, utterances = config.seed, datasets.read_corpus(corpus)
    rirs = label_rirs(
        load_rirs(config.test_rirs), SYNTHETIC_RIR_COUNT, [seed, _RandomStream.TEST_RIRS]
    )
    rng = np.random.default_rng([seed, _RandomStream.TEST_ASSIGNMENT])
    return AugmentedDataset(
        "test speech",
        utterances,
        protocols.assign_test_rirs(len(utterances), rirs, rng),
        _load_noise_pool(config.test_noise) if config.test_noise else training_noise,
        (seed, _RandomStream.TEST_NOISE),
    )
