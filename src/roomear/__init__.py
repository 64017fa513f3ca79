"""Blind estimation of room acoustics from speech: C50, reverberation time, DRR and SNR."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from roomear.acoustics.measurement import Measurement as Measurement, measure as measure
    from roomear.acoustics.summary import summarize_measurements as summarize_measurements
    from roomear.acoustics.sweep import (
        SweepConfig as SweepConfig,
        generate_sweep as generate_sweep,
        write_sweep as write_sweep,
    )
    from roomear.asr.calibration import (
        CalibrationConfig as CalibrationConfig,
        calibrate_wer as calibrate_wer,
    )
    from roomear.asr.config import (
        ExperimentConfig as ExperimentConfig,
        RecognizerTrainingConfig as RecognizerTrainingConfig,
    )
    from roomear.asr.experiment import run_experiment as run_experiment
    from roomear.asr.training import train_recognizer as train_recognizer
    from roomear.asr.transcription import (
        TranscriptionConfig as TranscriptionConfig,
        transcribe_corpus as transcribe_corpus,
    )
    from roomear.assessment.check import RoomCheck as RoomCheck, check_room as check_room
    from roomear.assessment.compare import (
        RoomComparison as RoomComparison,
        compare_rooms as compare_rooms,
    )
    from roomear.corpus.dereverberation import (
        DereverberationConfig as DereverberationConfig,
        dereverberate_corpus as dereverberate_corpus,
    )
    from roomear.corpus.estimation import (
        EstimationConfig as EstimationConfig,
        estimate_corpus as estimate_corpus,
    )
    from roomear.corpus.measurement import (
        MeasurementConfig as MeasurementConfig,
        measure_corpus as measure_corpus,
        read_measurements as read_measurements,
    )
    from roomear.corpus.results import read_results as read_results
    from roomear.corpus.routing import RoutingConfig as RoutingConfig, route_corpus as route_corpus
    from roomear.corpus.segmentation import (
        SegmentationConfig as SegmentationConfig,
        segment_corpus as segment_corpus,
    )
    from roomear.corpus.selection import (
        SelectionConfig as SelectionConfig,
        select_corpus as select_corpus,
    )
    from roomear.dereverberation.stream import dereverberate as dereverberate
    from roomear.dsp.nira import (
        NIRA_FEATURE_NAMES as NIRA_FEATURE_NAMES,
        nira_features as nira_features,
    )
    from roomear.errors import RoomearError as RoomearError
    from roomear.evaluation.runner import (
        EvaluationConfig as EvaluationConfig,
        evaluate_models as evaluate_models,
    )
    from roomear.inference.estimator import Estimator as Estimator, estimate as estimate
    from roomear.inference.monitoring import (
        MonitorConfig as MonitorConfig,
        monitor_audio as monitor_audio,
    )
    from roomear.inference.routing import Router as Router
    from roomear.inference.stream import Stream as Stream
    from roomear.limits import Limits as Limits
    from roomear.manifests.discovery import find_segments as find_segments
    from roomear.manifests.formats import open_manifest as open_manifest
    from roomear.manifests.reader import read_segment as read_segment
    from roomear.manifests.segment import AudioSegment as AudioSegment
    from roomear.report.measurement import write_room_report as write_room_report
    from roomear.report.writer import ReportConfig as ReportConfig, write_report as write_report
    from roomear.schema import Estimate as Estimate
    from roomear.simulation.writer import (
        SimulationConfig as SimulationConfig,
        simulate_corpus as simulate_corpus,
    )
    from roomear.training.config import TrainingConfig as TrainingConfig
    from roomear.training.runner import train_estimators as train_estimators

__version__ = "0.3.0"

# Each name is imported on first use, so that importing the package costs nothing.
_EXPORTS = {
    "acoustics.measurement": ["Measurement", "measure"],
    "acoustics.summary": ["summarize_measurements"],
    "acoustics.sweep": ["SweepConfig", "generate_sweep", "write_sweep"],
    "asr.calibration": ["CalibrationConfig", "calibrate_wer"],
    "asr.config": ["ExperimentConfig", "RecognizerTrainingConfig"],
    "asr.experiment": ["run_experiment"],
    "asr.training": ["train_recognizer"],
    "asr.transcription": ["TranscriptionConfig", "transcribe_corpus"],
    "assessment.check": ["RoomCheck", "check_room"],
    "assessment.compare": ["RoomComparison", "compare_rooms"],
    "corpus.dereverberation": ["DereverberationConfig", "dereverberate_corpus"],
    "corpus.estimation": ["EstimationConfig", "estimate_corpus"],
    "corpus.measurement": ["MeasurementConfig", "measure_corpus", "read_measurements"],
    "corpus.results": ["read_results"],
    "corpus.routing": ["RoutingConfig", "route_corpus"],
    "corpus.segmentation": ["SegmentationConfig", "segment_corpus"],
    "corpus.selection": ["SelectionConfig", "select_corpus"],
    "dereverberation.stream": ["dereverberate"],
    "dsp.nira": ["NIRA_FEATURE_NAMES", "nira_features"],
    "errors": ["RoomearError"],
    "evaluation.runner": ["EvaluationConfig", "evaluate_models"],
    "inference.estimator": ["Estimator", "estimate"],
    "inference.monitoring": ["MonitorConfig", "monitor_audio"],
    "inference.routing": ["Router"],
    "inference.stream": ["Stream"],
    "limits": ["Limits"],
    "manifests.discovery": ["find_segments"],
    "manifests.formats": ["open_manifest"],
    "manifests.reader": ["read_segment"],
    "manifests.segment": ["AudioSegment"],
    "report.measurement": ["write_room_report"],
    "report.writer": ["ReportConfig", "write_report"],
    "schema": ["Estimate"],
    "simulation.writer": ["SimulationConfig", "simulate_corpus"],
    "training.config": ["TrainingConfig"],
    "training.runner": ["train_estimators"],
}

if not TYPE_CHECKING:
    _MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
    # These need an extra, so `from roomear import *` leaves them out.
    __all__ = sorted(set(_MODULES) - {"run_experiment", "train_estimators", "train_recognizer"})

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'roomear' has no attribute {name!r}")
        return getattr(import_module(f"roomear.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return [*_MODULES, "__version__"]
