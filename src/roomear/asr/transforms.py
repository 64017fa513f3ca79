"""Linear dimensionality reduction of the features: PCA, LDA and HLDA."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from roomear.asr.gmm import DiagonalGMM, compute_moments
from roomear.audio import FloatArray

HLDA_ITERATIONS = 40
SMOOTHING_FRAMES = 100  # the weight of the within-class covariance in each class's covariance
RIDGE = 1e-6  # keeps covariances invertible if a feature is constant


class ClassStatistics(NamedTuple):
    """The statistics of each class, which is one mixture component.

    Attributes:
        counts: Frame counts, shape (classes,).
        means: Shape (classes, dimensions).
        covariances: Shape (classes, dimensions, dimensions).
    """

    counts: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    @property
    def within_covariance(self) -> np.ndarray:
        """The mean covariance within a class."""
        return np.asarray(np.average(self.covariances, 0, self.counts))

    @property
    def total_covariance(self) -> np.ndarray:
        """The covariance of all frames."""
        between_covariance = np.cov(self.means.T, aweights=self.counts, bias=True)
        return np.asarray(self.within_covariance + between_covariance)


def accumulate_class_statistics(
    gmm: DiagonalGMM, state_frames: Iterable[FloatArray]
) -> ClassStatistics:
    """Accumulate each component of `gmm` over its state's frames, weighted by its posteriors."""
    classes = []
    for state, frames in enumerate(state_frames):
        for posteriors in gmm[state].compute_posteriors(compute_moments(frames)):
            if (count := float(posteriors.sum())) > 1:
                mean = posteriors @ frames / count
                centered = (frames - mean) * np.sqrt(posteriors)[:, None]
                classes.append((count, mean, centered.T @ centered / count))
    return ClassStatistics(*(np.array(values, float) for values in zip(*classes, strict=True)))


def fit_pca(statistics: ClassStatistics, output_dimension: int) -> FloatArray:
    """Return the directions of greatest variance, shape (dimensions, output_dimension)."""
    eigenvectors = np.linalg.eigh(statistics.total_covariance).eigenvectors
    return np.asarray(eigenvectors[:, ::-1][:, :output_dimension], np.float32)


def fit_lda(statistics: ClassStatistics) -> np.ndarray:
    """Return all of Fisher's directions as rows, the most discriminative first."""
    within_covariance = statistics.within_covariance + RIDGE * np.eye(statistics.means.shape[1])
    return np.asarray(linalg.eigh(statistics.total_covariance, within_covariance)[1].T[::-1])


def fit_hlda(statistics: ClassStatistics, output_dimension: int) -> FloatArray:
    """Return the projection that maximizes the likelihood of diagonal Gaussians.

    The nuisance dimensions share one Gaussian over all classes (Kumar and Andreou). Rows are
    updated one at a time (Gales), starting from LDA, and are ranked again in each iteration.

    Args:
        statistics: The statistics of each class.
        output_dimension: The number of dimensions to keep.

    Returns:
        Shape (dimensions, output_dimension).
    """
    counts, dimension = statistics.counts, statistics.means.shape[1]
    smoothing = (SMOOTHING_FRAMES / (counts + SMOOTHING_FRAMES))[:, None, None]
    ridge = RIDGE * np.eye(dimension)
    smoothed = statistics.covariances * (1 - smoothing) + statistics.within_covariance * smoothing
    covariances = (smoothed + ridge).reshape(len(counts), -1)
    total_covariance = statistics.total_covariance + ridge
    priors = counts / counts.sum()
    rows = fit_lda(statistics).copy()
    for _ in range(HLDA_ITERATIONS):
        variances = covariances @ (rows[:, :, None] * rows[:, None]).reshape(dimension, -1).T
        total_variances = np.einsum("ij,jk,ik->i", rows, total_covariance, rows)
        order = np.argsort(priors @ np.log(variances / total_variances))
        rows, variances, total_variances = rows[order], variances[:, order], total_variances[order]
        scatters = ((priors[:, None] / variances).T @ covariances).reshape(-1, dimension, dimension)
        nuisance = slice(output_dimension, None)
        scatters[nuisance] = total_covariance / total_variances[nuisance, None, None]
        for index, scatter in enumerate(scatters):
            cofactors = np.linalg.inv(rows)[:, index]
            direction = np.linalg.solve(scatter, cofactors)
            rows[index] = direction / np.sqrt(direction @ cofactors)
    return np.asarray(rows[:output_dimension].T, np.float32)
