"""Comparing systems on unseen speech and rooms: the call behind `roomear asr experiment`."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from roomear.asr import pipeline
from roomear.asr.acoustic_model import NamedArrays
from roomear.asr.augmentation import AugmentedDataset
from roomear.asr.config import ExperimentConfig
from roomear.asr.experiment_output import (
    WORK_DIRECTORY,
    ExperimentResult,
    claim_output,
    write_hypotheses,
)
from roomear.asr.protocols import CONDITIONS
from roomear.asr.scoring import count_word_errors
from roomear.asr.stage_cache import ProgressCallback, StageCache, hash_content
from roomear.asr.system_training import SystemTrainer
from roomear.asr.systems import BASELINE, ORACLE, SYSTEMS, System, parse_system
from roomear.asr.training_data import TrainingData, load_test_data, load_training_data
from roomear.errors import RoomearError
from roomear.inference.estimator import Estimator
from roomear.io.locks import lock_output
from roomear.parallel import resolve_job_count
from roomear.report.plotting import save_figure
from roomear.report.recognition import plot_c50_histograms, plot_wer_bars


def _expand_system_names(names: Sequence[str]) -> list[str]:
    if isinstance(names, str) or not names:
        raise RoomearError(f"systems must be a list of at least one name; got {names!r}")
    expanded = (item for name in names for item in (SYSTEMS if name == "all" else [name]))
    return list(dict.fromkeys(expanded))


def _describe_settings(data: TrainingData, test: AugmentedDataset) -> dict[str, object]:
    """Identify an experiment's data by content, under the names that an error message shows."""
    return {
        "protocol": data.protocol,
        "seed": data.seed,
        "speech": hash_content(data.clean.content_hash, data.clean_validation.content_hash),
        "lexicon or language model": data.language.content_hash,
        "impulse responses": hash_content(*(rir.h for rir in data.rirs)),
        "noise": data.reverberant.noise.content_hash,
        "test data": test.content_hash,
    }


def _decode_test_set(
    trainer: SystemTrainer, test: AugmentedDataset, system: System, estimator: Estimator | None
) -> np.ndarray:
    """Return the hypotheses of `system`, shape (utterances, conditions)."""
    estimator = estimator if system.uses_c50 else None

    def compute() -> NamedArrays:
        model = trainer.train_system(system, estimator)
        hypotheses = pipeline.decode_clips(
            model,
            trainer.decoder,
            pipeline.extract_log_mels(test, trainer.cache, trainer.jobs),
            trainer.estimate_c50(test, estimator),
            [model.acoustic_scale],
            trainer.jobs,
        )
        return {"texts": np.array(hypotheses).reshape(-1, len(CONDITIONS))}

    inputs = trainer.data.content_hash, test.content_hash, estimator and estimator.model.digest
    return trainer.cache.load_or_compute(f"hypotheses of {system.name}", inputs, compute)["texts"]


def _count_errors(test: AugmentedDataset, hypotheses: np.ndarray) -> np.ndarray:
    rows = zip(test.utterances, hypotheses.tolist(), strict=True)
    return np.array(
        [[count_word_errors(item.words, text.split()) for text in texts] for item, texts in rows]
    )


def _write_plots(
    output: Path,
    result: ExperimentResult,
    data: TrainingData,
    test: AugmentedDataset,
    estimates_db: np.ndarray,
) -> None:
    wers = {
        condition: {row.system: row.wer for row in result.wers if row.condition == condition}
        for condition in ("all", "reverberant")
    }
    save_figure(plot_wer_bars(wers, BASELINE), output / "wer.png")
    stride = len(CONDITIONS)
    by_condition = {
        name: (test.true_c50_db[index::stride] if c50_range else None, estimates_db[index::stride])
        for index, (name, c50_range) in enumerate(CONDITIONS.items())
    }
    training_c50_db = [rir.c50_db for rir in data.rirs]
    save_figure(plot_c50_histograms(training_c50_db, by_condition), output / "c50.png")


def run_experiment(
    config: ExperimentConfig, on_progress: ProgressCallback | None = None
) -> ExperimentResult:
    """Train and score systems, and write hypotheses, tables and plots to `config.output`.

    Finished stages are kept in its subdirectory `work`, so an interrupted call resumes.

    Args:
        config: The inputs, the systems and the protocol.
        on_progress: Called with a message after each stage.

    Returns:
        The word error rates and the gains.

    Raises:
        RoomearError: An input is invalid, or the output is locked or may not be replaced.
    """
    load_estimator = cache(lambda model: None if model == ORACLE else Estimator(model))
    default_estimator, systems = load_estimator(os.fspath(config.model)), {}
    for name in _expand_system_names(config.systems):
        system, model = parse_system(name)
        systems[name] = system, load_estimator(os.fspath(model or config.model))
    output, jobs = Path(config.output), resolve_job_count(config.jobs)
    stage_cache = StageCache(output / WORK_DIRECTORY, on_progress)
    with lock_output(output):
        data = load_training_data(Path(config.corpus, "train"), config, config.protocol)
        test = load_test_data(Path(config.corpus, "test"), config, data.reverberant.noise)
        with claim_output(config, _describe_settings(data, test), stage_cache):
            trainer = SystemTrainer.from_data(data, stage_cache, jobs)
            result, baseline_errors = ExperimentResult(), None
            if BASELINE in systems:
                hypotheses = _decode_test_set(trainer, test, *systems[BASELINE])
                baseline_errors = _count_errors(test, hypotheses)
            word_count = sum(len(utterance.words) for utterance in test.utterances)
            for name, (system, estimator) in systems.items():
                hypotheses = _decode_test_set(trainer, test, system, estimator)
                write_hypotheses(output, name, test.utterances, hypotheses)
                result.add_system(
                    name, _count_errors(test, hypotheses), baseline_errors, word_count
                )
                result.write_tables(output)
            estimates_db = pipeline.estimate_dataset_c50(test, default_estimator, stage_cache, jobs)
            _write_plots(output, result, data, test, estimates_db)
    return result
