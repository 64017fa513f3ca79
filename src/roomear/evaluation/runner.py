"""Scoring models on a test set: the library call behind `roomear evaluate`."""

import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from roomear.corpus.estimation import EstimationConfig, estimate_corpus
from roomear.corpus.path_lists import Paths, list_paths
from roomear.errors import RoomearError, require_extra
from roomear.evaluation.anova import Effect, compute_effects
from roomear.evaluation.datasets import TruthSet, read_truth_set
from roomear.evaluation.metrics import (
    SCORE_COLUMNS,
    Estimates,
    Score,
    impute_missing_estimates,
    score_models,
)
from roomear.inference.estimator import Estimator
from roomear.io.filesystem import PathLike
from roomear.io.outputs import check_output
from roomear.io.tables import write_table
from roomear.manifests.segment import AudioSegment
from roomear.model_file import DEFAULT_MODEL, GAMPER_MODELS, list_bundled_models
from roomear.schema import PARAMETERS_WITH_INTERVALS

PLOT_NAMES = ("confusion.png", "errors.png", "factors.png")


@dataclass(frozen=True, kw_only=True)
class EvaluationConfig:
    """The options of `evaluate_models`.

    Attributes:
        test_set: A truth.csv, its directory, or the ACE corpus.
        models: Names or files of models; "gamper" stands for those eight, and "all" for all.
        output: A .csv, .jsonl or .parquet file for the scores.
        plots: A directory for the plots, which need the [plot] extra.
        rirs: The directory of the set's responses, from which missing targets are measured.
        label: Which C50 is the target; by default "speech-band", and for ACE "full-band".
        jobs: The number of worker processes; by default, one per core.
        force: Replace outputs that roomear did not write.
    """

    test_set: PathLike
    models: Paths = ()
    output: PathLike | None = None
    plots: PathLike | None = None
    rirs: PathLike | None = None
    label: Literal["speech-band", "full-band"] | None = None
    jobs: int | None = None
    force: bool = False


@dataclass(frozen=True)
class EvaluationResult:
    """The outcome of `evaluate_models`.

    Attributes:
        scores: For each parameter and model, and for C50 also by SNR, noise and C50.
        effects: Gamper's analysis, if at least one of his models was scored.
        is_full_band: Whether the target C50 counts all frequencies.
    """

    scores: list[Score]
    effects: list[Effect]
    is_full_band: bool


def _estimate_clips(
    clips: TruthSet,
    estimator: Estimator,
    jobs: int | None,
    on_progress: Callable[[int, int], object],
) -> Estimates:
    """Estimate the first channel of every clip. A clip that cannot be read stops the run."""
    segments = [AudioSegment(file, str(index)) for index, file in enumerate(clips.files)]
    config = EstimationConfig(inputs=segments, model=estimator, channel=0, jobs=jobs)
    rows = sorted(estimate_corpus(config, on_progress).rows, key=lambda row: int(row.id or 0))
    if failed := [row for row in rows if row.status == "error"]:
        raise RoomearError(f"{failed[0].file}: {failed[0].message}")
    return {
        name: np.array([getattr(row, name) for row in rows], float)
        for name in PARAMETERS_WITH_INTERVALS
    }


def _save_plots(
    directory: Path, clips: TruthSet, estimates: Mapping[str, Estimates], result: EvaluationResult
) -> None:
    from roomear.report import accuracy
    from roomear.report.plotting import save_figure

    targets = clips.truth["c50_db"]
    c50_db = {name: impute_missing_estimates(targets, x["c50_db"]) for name, x in estimates.items()}
    rmses: dict[str, dict[str, dict[str, float]]] = {}
    for score in result.scores:
        if score.by != "all" and score.model in estimates:
            rmses.setdefault(score.by, {}).setdefault(score.model, {})[score.group] = score.rmse
    figures = [
        accuracy.plot_confusion_matrices(targets, c50_db),
        accuracy.plot_errors_by_condition(rmses),
    ]
    if result.effects:
        figures.append(accuracy.plot_factor_boxes({x.factor: x.rmses for x in result.effects}))
    for figure, name in zip(figures, PLOT_NAMES, strict=False):
        save_figure(figure, directory / name)


def evaluate_models(
    config: EvaluationConfig, on_progress: Callable[[int, int], object] | None = None
) -> EvaluationResult:
    """Score models on a test set, beside a dummy that returns the set's mean.

    Args:
        config: The set, the models and the outputs.
        on_progress: Called with the numbers of completed and total clips, over all models.

    Returns:
        The scores, which are also written to any `config.output`.

    Raises:
        RoomearError: The set, a clip or a model cannot be read, or an output may not be written.
    """
    path = Path(config.test_set)
    if config.label not in (None, "speech-band", "full-band"):
        raise RoomearError(f"label must be speech-band or full-band, not {config.label!r}")
    if config.output:
        check_output(config.output, "table", inputs=[path, path / "truth.csv"], force=config.force)
    if config.plots:
        require_extra("plot")
        for name in PLOT_NAMES:
            check_output(os.path.join(config.plots, name), "plot", force=config.force)
    families = {"gamper": GAMPER_MODELS, "all": list_bundled_models()}
    estimators = {
        name: Estimator(name)
        for requested in list_paths(config.models) or [DEFAULT_MODEL]
        for name in families.get(requested, [requested])
    }
    clips = read_truth_set(
        path,
        Path(config.rirs) if config.rirs else None,
        is_full_band=None if config.label is None else config.label == "full-band",
    )

    def report_progress(model_index: int, completed: int, total: int) -> None:
        if on_progress:
            on_progress(model_index * total + completed, len(estimators) * total)

    estimates = {
        name: _estimate_clips(clips, estimator, config.jobs, partial(report_progress, index))
        for index, (name, estimator) in enumerate(estimators.items())
    }
    scores, effects = score_models(clips, estimates), compute_effects(clips, estimates)
    result = EvaluationResult(scores, effects, clips.is_full_band)
    if config.output:
        write_table(config.output, map(asdict, scores), SCORE_COLUMNS)
    if config.plots:
        _save_plots(Path(config.plots), clips, estimates, result)
    return result
