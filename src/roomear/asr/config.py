"""The options of `roomear asr train` and `roomear asr experiment`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from roomear.io.filesystem import PathLike

type Protocol = Literal["default", "paper"]


@dataclass(frozen=True, kw_only=True)
class BaseConfig:
    """The options that training and experiments share.

    Attributes:
        corpus: Clean speech with transcripts: a Kaldi data directory or a manifest.
        output: Where the result is written.
        rirs: Impulse responses for training; by default, synthetic ones.
        noise: Noise recordings for training; by default, synthetic noise.
        lexicon: By default, a `*.dic` in or just above the corpus, else CMUdict.
        lm: An ARPA model or a file of sentences. By default, a `*.lm` or `lm_text.txt.gz` in or
            just above the corpus, else the transcripts.
        model: The C50 estimator: a bundled model's name, or a model file.
        seed: Selects impulse responses, noise excerpts and initial weights.
        jobs: The number of cores to use; by default, all.
        force: Whether to replace an output that roomear did not write.
    """

    corpus: PathLike
    output: PathLike
    rirs: Sequence[PathLike] = ()
    noise: Sequence[PathLike] = ()
    lexicon: PathLike | None = None
    lm: PathLike | None = None
    model: PathLike = "default"
    seed: int = 0
    jobs: int | None = None
    force: bool = False


@dataclass(frozen=True, kw_only=True)
class RecognizerTrainingConfig(BaseConfig):
    """The options of `train_recognizer`, whose `output` is a recognizer file.

    Attributes:
        system: A key of `roomear.asr.systems.SYSTEMS`.
    """

    system: str = "best"


@dataclass(frozen=True, kw_only=True)
class ExperimentConfig(BaseConfig):
    """The options of `run_experiment`.

    Here `corpus` holds the data directories `train` and `test`, `output` is a directory, `model`
    may be "oracle" for the true C50, and `force` also replaces an experiment with other data.

    Attributes:
        systems: Keys of `roomear.asr.systems.SYSTEMS`, or "all". `NAME@MODEL` overrides `model`.
        test_rirs: Impulse responses for the test; by default, other synthetic ones.
        test_noise: Noise recordings for the test; by default, `noise`.
        protocol: "default" trains the baseline on about eight renderings of each utterance, and
            adapts it to each C50 bin. "paper" follows Parada et al.: the baseline has one
            rendering in 24 impulse responses, and each bin's model is trained on one of its own.
    """

    systems: Sequence[str] = ("multi", "ms11+hlda", "best")
    test_rirs: Sequence[PathLike] = ()
    test_noise: Sequence[PathLike] = ()
    protocol: Protocol = "default"
