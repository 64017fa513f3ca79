"""Training each system's acoustic model, and tuning it on the validation set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from roomear.asr import pipeline, transforms
from roomear.asr.acoustic_model import AcousticModel
from roomear.asr.alignment import Alignment
from roomear.asr.augmentation import AugmentedDataset
from roomear.asr.decoder import Decoder
from roomear.asr.features import MFCC_DIMENSION, compute_mfcc
from roomear.asr.gmm import DROP_C50_TRANSFORM, GMMAcousticModel, adapt_gmm, fit_gmms
from roomear.asr.recogniser import load_acoustic_model
from roomear.asr.scoring import count_word_errors
from roomear.asr.stage_cache import StageCache
from roomear.asr.state_frames import StateFrames
from roomear.asr.systems import BASELINE, SYSTEMS, FeatureKind, System
from roomear.asr.training_data import TrainingData
from roomear.asr.tying import count_tied_states
from roomear.inference.c50_bins import C50Bins
from roomear.inference.estimator import Estimator

COMPONENT_COUNTS = (8, 16, 32)  # the candidate mixture sizes
SINGLE_RENDERING_COMPONENT_COUNTS = (4, 8, 16)  # for one clip per utterance
HLDA_COMPONENT_COUNT = 2
PASSES_PER_UTTERANCE = 8  # every model gets equal training: fewer clips get more EM passes
GMM_SCALES = (0.065, 0.08, 0.1, 0.125)  # the candidate acoustic scales
NETWORK_SCALES = (0.11, 0.14, 0.18)
PAPER_THRESHOLD_DB = 24.9
CANDIDATE_THRESHOLDS_DB = range(61)


def select_acoustic_scale(scales: Sequence[float], error_counts: np.ndarray) -> float:
    """Return the one of `scales` that minimizes a parabola through the noisy `error_counts`."""
    parabola = np.polynomial.Polynomial.fit(np.log(scales), error_counts, 2)
    return scales[int(parabola(np.log(scales)).argmin())]


def select_threshold(
    c50_db: np.ndarray, errors_below: np.ndarray, errors_above: np.ndarray
) -> float:
    """Return the best C50 at which to switch models; among equals, the nearest to the paper's.

    Args:
        c50_db: The C50 of each clip.
        errors_below: Each clip's errors with the model that is used below the threshold.
        errors_above: Each clip's errors with the other model.
    """

    def compute_cost(threshold_db: int) -> tuple[int, float]:
        errors = np.where(c50_db < threshold_db, errors_below, errors_above)
        return int(errors.sum()), abs(threshold_db - PAPER_THRESHOLD_DB)

    return float(min(CANDIDATE_THRESHOLDS_DB, key=compute_cost))


def _count_passes(dataset: AugmentedDataset) -> int:
    clips_per_utterance = len(dataset.utterance_indices) / len(dataset.utterances)
    return max(1, round(PASSES_PER_UTTERANCE / clips_per_utterance))


@dataclass(frozen=True)
class SystemTrainer:
    """Trains systems on `data`. They share one `alignment` and one `decoder`."""

    data: TrainingData
    alignment: Alignment
    decoder: Decoder
    cache: StageCache
    jobs: int

    @classmethod
    def from_data(cls, data: TrainingData, cache: StageCache, jobs: int) -> SystemTrainer:
        """Run the stages that all systems share."""
        alignment = pipeline.align_dataset(data.clean, data.language, cache, jobs)
        decoder = pipeline.build_decoder(data.language, alignment.tying, cache)
        return cls(data, alignment, decoder, cache, jobs)

    def train_system(self, system: System, estimator: Estimator | None) -> AcousticModel:
        """Return the acoustic model of `system`. If `estimator` is None, it uses the true C50."""
        estimator = estimator if system.trains_on_estimates else None
        arrays = self.cache.load_or_compute(
            f"model {system.name}",
            [self.data.content_hash, estimator and estimator.model.digest],
            lambda: self._train_model(system, estimator).to_arrays(),
        )
        return load_acoustic_model(system, arrays)

    def estimate_c50(self, dataset: AugmentedDataset, estimator: Estimator | None) -> np.ndarray:
        """Return each clip's C50 in dB by `estimator`, or if that is None, the true one."""
        return pipeline.estimate_dataset_c50(dataset, estimator, self.cache, self.jobs)

    def _train_gmm_system(self, name: str, estimator: Estimator | None = None) -> GMMAcousticModel:
        return cast("GMMAcousticModel", self.train_system(SYSTEMS[name], estimator))

    def _train_model(self, system: System, estimator: Estimator | None) -> AcousticModel:
        if system.kind == "neural":
            return self._train_network(estimator, uses_c50=not system.is_control)
        if system.kind in ("switch", "fitted switch"):
            return self._train_switch(estimator, fits_threshold=system.kind == "fitted switch")
        if system.layout and system.is_control:
            return replace(self._train_gmm_system(system.layout), selects_randomly=True)
        if system.layout:
            base_name = BASELINE if system.features == "mfcc" else system.features
            base = self._train_gmm_system(base_name, estimator)
            return self._train_bins(base, C50Bins.parse(system.layout), estimator)
        if system.features != "mfcc":
            return self._train_transformed(system.features, estimator)
        if system.kind == "clean":
            return self._train_baseline(self.data.clean, self.data.clean_validation)
        return self._train_baseline(self.data.reverberant, self.data.validation)

    def _group_frames(self, dataset: AugmentedDataset) -> StateFrames:
        log_mels = pipeline.extract_log_mels(dataset, self.cache, self.jobs)
        return StateFrames.from_clips(
            (compute_mfcc(log_mel).astype(np.float16) for log_mel in log_mels),
            [self.alignment.states[index] for index in dataset.utterance_indices],
            count_tied_states(self.alignment.tying),
        )

    @cached_property
    def _reverberant_frames(self) -> StateFrames:
        return self._group_frames(self.data.reverberant)

    def _project_frames(
        self, dataset: AugmentedDataset, model: GMMAcousticModel, estimator: Estimator | None
    ) -> StateFrames:
        """Return the frames of `dataset` in the feature space of `model`."""
        is_shared = dataset is self.data.reverberant
        frames = self._reverberant_frames if is_shared else self._group_frames(dataset)
        c50_db = self.estimate_c50(dataset, estimator)
        return frames.project(model.transform, c50_db.clip(*model.c50_range_db))

    def _count_errors(
        self,
        model: AcousticModel,
        dataset: AugmentedDataset,
        estimator: Estimator | None,
        scales: Sequence[float],
    ) -> np.ndarray:
        """Return the word errors of a dataset of one clip per utterance, shape (clips, scales)."""
        log_mels = pipeline.extract_log_mels(dataset, self.cache, self.jobs)
        c50_db = self.estimate_c50(dataset, estimator)
        hypotheses = pipeline.decode_clips(model, self.decoder, log_mels, c50_db, scales, self.jobs)
        return np.array(
            [
                [count_word_errors(utterance.words, text.split()) for text in texts]
                for utterance, texts in zip(dataset.utterances, hypotheses, strict=True)
            ]
        )

    def _train_baseline(
        self, training: AugmentedDataset, validation: AugmentedDataset
    ) -> GMMAcousticModel:
        """Train on MFCCs, and select the mixture size and the acoustic scale on `validation`."""
        untrained = GMMAcousticModel(DROP_C50_TRANSFORM, [])
        is_single = len(training.utterance_indices) == len(training.utterances)
        gmms = fit_gmms(
            self._project_frames(training, untrained, None),
            SINGLE_RENDERING_COMPONENT_COUNTS if is_single else COMPONENT_COUNTS,
            self.jobs,
            _count_passes(training),
        )
        middle_scale = GMM_SCALES[len(GMM_SCALES) // 2]
        model = min(
            (replace(untrained, gmms=[gmm]) for gmm in gmms),
            key=lambda model: int(
                self._count_errors(model, validation, None, [middle_scale]).sum()
            ),
        )
        error_counts = self._count_errors(model, validation, None, GMM_SCALES).sum(0)
        return replace(model, acoustic_scale=select_acoustic_scale(GMM_SCALES, error_counts))

    def _retrain_model(
        self, model: GMMAcousticModel, dataset: AugmentedDataset, estimator: Estimator | None
    ) -> GMMAcousticModel:
        """Train new mixtures on `dataset`, with the transform, size and scale of `model`."""
        frames = self._project_frames(dataset, model, estimator)
        gmms = fit_gmms(frames, [model.gmms[0].component_count], self.jobs, _count_passes(dataset))
        return replace(model, gmms=gmms)

    def _train_transformed(
        self, features: FeatureKind, estimator: Estimator | None
    ) -> AcousticModel:
        dataset, identity = self.data.reverberant, np.eye(MFCC_DIMENSION + 1, dtype=np.float32)
        # The feature is limited to the range that both the estimates and the true values cover.
        c50_db = self.estimate_c50(dataset, estimator).clip(*self.data.c50_range_db)
        model = replace(
            self._train_gmm_system(BASELINE),
            transform=DROP_C50_TRANSFORM if features == "hlda-no-c50" else identity,
            c50_range_db=(float(c50_db.min()), float(c50_db.max())),
        )
        if features != "fv":
            frames = self._project_frames(dataset, model, estimator)
            (gmm,) = fit_gmms(frames, [HLDA_COMPONENT_COUNT], self.jobs)
            statistics = transforms.accumulate_class_statistics(gmm, frames)
            fit_transform = transforms.fit_pca if features == "pca" else transforms.fit_hlda
            model.transform = model.transform @ fit_transform(statistics, MFCC_DIMENSION)
        return self._retrain_model(model, dataset, estimator)

    def _train_bins(
        self, base: GMMAcousticModel, bins: C50Bins, estimator: Estimator | None
    ) -> GMMAcousticModel:
        """Derive one model per bin from `base`. Clips are assigned to bins by their true C50."""
        if self.data.protocol == "paper":
            datasets = map(self.data.create_bin_dataset, bins.training_ranges)
            gmms = [self._retrain_model(base, dataset, estimator).gmms[0] for dataset in datasets]
        else:
            frames = self._project_frames(self.data.reverberant, base, estimator)
            c50_db = self.data.reverberant.true_c50_db
            masks = [(low <= c50_db) & (c50_db < high) for low, high in bins.training_ranges]
            gmms = adapt_gmm(base.gmms[0], frames.split_by_clips(masks), self.jobs)
        return replace(base, gmms=gmms, bin_edges_db=bins.edges)

    def _train_switch(self, estimator: Estimator | None, *, fits_threshold: bool) -> AcousticModel:
        baseline, clean = self._train_gmm_system(BASELINE), self._train_gmm_system("clean")
        threshold_db, validation = PAPER_THRESHOLD_DB, self.data.validation
        if fits_threshold:
            c50_db = self.estimate_c50(validation, estimator)
            errors_below, errors_above = (
                self._count_errors(model, validation, None, [baseline.acoustic_scale])[:, 0]
                for model in (baseline, clean)
            )
            threshold_db = select_threshold(c50_db, errors_below, errors_above)
        return replace(baseline, gmms=baseline.gmms + clean.gmms, bin_edges_db=(threshold_db,))

    def _train_network(self, estimator: Estimator | None, *, uses_c50: bool) -> AcousticModel:
        from roomear.asr.neural.dataset import TrainingClip
        from roomear.asr.neural.training import train_network

        clean_log_mels = pipeline.extract_log_mels(self.data.clean, self.cache, self.jobs)

        def load_clips(dataset: AugmentedDataset) -> list[TrainingClip]:
            log_mels = pipeline.extract_log_mels(dataset, self.cache, self.jobs)
            estimates = self.estimate_c50(dataset, estimator)
            clips = zip(log_mels, estimates, dataset.utterance_indices, strict=True)
            return [
                TrainingClip(log_mel, c50_db, clean_log_mels[index], self.alignment.states[index])
                for log_mel, c50_db, index in clips
            ]

        network = train_network(
            load_clips(self.data.clean),
            load_clips(self.data.reverberant),
            count_tied_states(self.alignment.tying),
            uses_c50=uses_c50,
            seed=self.data.seed,
            thread_count=self.jobs,
        )
        error_counts = self._count_errors(network, self.data.validation, estimator, NETWORK_SCALES)
        network.acoustic_scale = select_acoustic_scale(NETWORK_SCALES, error_counts.sum(0))
        return network
