"""Gamper's analysis (section V): the effects of feature type, frame size, noise and SNR."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from scipy import stats

from roomear.evaluation.datasets import TruthSet
from roomear.evaluation.metrics import Estimates, group_clips, impute_missing_estimates

FACTORS = ("feature type", "frame size", "noise", "SNR")
SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class Effect:
    """A one-way ANOVA of one factor.

    Attributes:
        rmses: For each level, one C50 RMSE in dB per model, noise and SNR.
        differing_pairs: The pairs of levels that Tukey's HSD test separates.
    """

    factor: str
    rmses: dict[str, list[float]]
    degrees_of_freedom: tuple[int, int]
    f_statistic: float
    p_value: float
    differing_pairs: list[tuple[str, str]]


def _iterate_cells(
    clips: TruthSet, estimates: Mapping[str, Estimates]
) -> Iterator[tuple[dict[str, str], float]]:
    """Yield the level of each factor and the RMSE, for each of Gamper's models, noise and SNR."""
    targets, groups = clips.truth["c50_db"], group_clips(clips)
    for model, columns in estimates.items():
        if not (design := re.fullmatch(r"(stft|mel)(\d+)", model)):
            continue
        errors = impute_missing_estimates(targets, columns["c50_db"]) - targets
        for snr, noise in product(groups["snr"], groups["noise"]):
            if (mask := groups["noise"][noise] & groups["snr"][snr]).any():
                levels = dict(zip(FACTORS, (*design.groups(), noise, snr), strict=True))
                yield levels, float(np.sqrt(np.mean(errors[mask] ** 2)))


def compute_effects(clips: TruthSet, estimates: Mapping[str, Estimates]) -> list[Effect]:
    """Test each factor that has two levels. As in the paper, "none" is not a level of noise."""
    cells, effects = list(_iterate_cells(clips, estimates)), []
    for factor in FACTORS:
        rmses = defaultdict(list)
        for levels, rmse in cells:
            if (factor, levels[factor]) != ("noise", "none"):
                rmses[levels[factor]].append(rmse)
        if len(rmses) < 2 or min(map(len, rmses.values())) < 2:
            continue
        with warnings.catch_warnings(action="ignore"):  # about integrals that converge slowly
            anova = stats.f_oneway(*rmses.values())
            p_values = stats.tukey_hsd(*rmses.values()).pvalue
        pairs = [
            (first, second)
            for (row, first), (column, second) in combinations(enumerate(rmses), 2)
            if p_values[row, column] < SIGNIFICANCE_LEVEL
        ]
        degrees = len(rmses) - 1, sum(map(len, rmses.values())) - len(rmses)
        effects.append(
            Effect(factor, dict(rmses), degrees, float(anova.statistic), float(anova.pvalue), pairs)
        )
    return effects
