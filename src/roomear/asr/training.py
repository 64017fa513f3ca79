"""Training one recognizer: the library call behind `roomear asr train`."""

import shutil

from roomear.asr.config import RecognizerTrainingConfig
from roomear.asr.recogniser import Recogniser
from roomear.asr.stage_cache import ProgressCallback, StageCache
from roomear.asr.system_training import SystemTrainer
from roomear.asr.systems import parse_system
from roomear.asr.training_data import load_training_data
from roomear.inference.estimator import Estimator
from roomear.io.filesystem import get_sidecar_path
from roomear.io.locks import lock_output
from roomear.io.outputs import check_output
from roomear.parallel import resolve_job_count


def train_recognizer(
    config: RecognizerTrainingConfig, on_progress: ProgressCallback | None = None
) -> Recogniser:
    """Train a recognizer, and write it to `config.output`.

    Until it is written, finished stages are kept in a hidden directory beside it, so an
    interrupted call resumes.

    Args:
        config: The inputs and the system.
        on_progress: Called with a message after each stage.

    Returns:
        The recognizer.

    Raises:
        RoomearError: An input is invalid, or the output is locked or may not be replaced.
    """
    system, system_model = parse_system(config.system)
    model = system_model or config.model
    inputs = [path for path in (config.corpus, model, config.lexicon, config.lm) if path]
    check_output(config.output, "recognizer", inputs=inputs, force=config.force)
    estimator = Estimator(model)
    with lock_output(config.output):
        data = load_training_data(config.corpus, config)
        cache = StageCache(get_sidecar_path(config.output, ".work"), on_progress)
        trainer = SystemTrainer.from_data(data, cache, resolve_job_count(config.jobs))
        acoustic_model = trainer.train_system(system, estimator)
        recognizer = Recogniser(system.name, acoustic_model, trainer.decoder, estimator)
        recognizer.save(config.output)
        shutil.rmtree(cache.directory)
    return recognizer
