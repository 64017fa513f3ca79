"""`train_estimators`: from the options of `roomear train` to model files."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import torch

from roomear.corpus.path_lists import list_paths
from roomear.errors import RoomearError
from roomear.io.locks import lock_output
from roomear.io.outputs import check_output
from roomear.model_file import GAMPER_MODELS, ModelFile
from roomear.parallel import resolve_job_count
from roomear.training.config import Schedule, TrainingConfig, TrainingProgress
from roomear.training.registry import ARCHITECTURES
from roomear.training.splits import load_splits
from roomear.training.trainer import train_networks

NIRA = "nira"


def _load_starts(sources: Sequence[str]) -> dict[str, ModelFile]:
    """Return the model that each architecture continues from."""
    starts: dict[str, ModelFile] = {}
    for model in map(ModelFile, sources):
        if (other := starts.setdefault(model.arch, model)) is not model:
            raise RoomearError(
                f"--from {other.name} and {model.name} both have the architecture {model.arch}"
            )
    return starts


def _resolve_architectures(config: TrainingConfig, starts: Mapping[str, ModelFile]) -> list[str]:
    requested = config.arch or list(starts) or ["roomear"]
    groups = (GAMPER_MODELS if arch == "gamper" else [arch] for arch in requested)
    names = list(dict.fromkeys(name for group in groups for name in group))
    if unknown := set(names) - {*ARCHITECTURES, NIRA}:
        known = ", ".join([*ARCHITECTURES, NIRA])
        raise RoomearError(f"--arch {min(unknown)} is unknown; the architectures are {known}")
    if NIRA in names and (len(names) > 1 or starts):
        raise RoomearError(
            f"--arch nira accepts no other --arch and no --from; got --arch={names}, "
            f"--from={list_paths(config.start)}"
        )
    for arch, start in starts.items():
        if arch not in names:
            raise RoomearError(f"--from {start.name} has the architecture {arch}, not {names}")
    if any(ARCHITECTURES[name].scenes != ARCHITECTURES[names[0]].scenes for name in names[1:]):
        raise RoomearError(f"--arch={names} need different scenes; train them in separate runs")
    return names


def _open_device(name: str) -> torch.device:
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0]
        raise RoomearError(f"--device {name} is not available: {cause}") from error


def train_estimators(
    config: TrainingConfig, on_progress: Callable[[TrainingProgress], None] = lambda _: None
) -> TrainingProgress:
    """Train or fine-tune estimators on scenes that are mixed on the fly, and write them.

    The same call resumes an interrupted run from its checkpoint.

    Args:
        config: The data, the architectures and the budget.
        on_progress: Called with each data split's description, and after every step.

    Returns:
        The final progress, with each architecture's scores.

    Raises:
        RoomearError: An option or input is invalid, or an output cannot be written.
    """
    start_paths = list_paths(config.start)
    starts = _load_starts(start_paths)
    names = _resolve_architectures(config, starts)
    output = Path(config.output)
    paths = {name: output / f"{name}.onnx" if len(names) > 1 else output for name in names}
    inputs = [*config.speech, *start_paths]
    for path in paths.values():
        check_output(path, "model", inputs=inputs, force=config.force)
    device = _open_device(config.device)
    if device.type == "cuda":
        torch.cuda.set_device(device)
        torch.set_float32_matmul_precision("high")
    schedule = Schedule.from_config(config)
    # Sampling records takes about a fifth of the work on a CPU, and all CPU work beside a GPU.
    job_count = resolve_job_count(config.jobs)
    worker_count = job_count // 4 if device.type == "cpu" else job_count - 1
    torch.set_num_threads(job_count - worker_count * (worker_count > 1))
    with (
        lock_output(output),
        tempfile.TemporaryDirectory(prefix="roomear-", ignore_cleanup_errors=True) as directory,
    ):
        splits = load_splits(
            config, Path(directory), lambda message: on_progress(TrainingProgress(message=message))
        )
        if names == [NIRA]:
            from roomear.training.nira import train_nira

            return train_nira(output, splits, schedule, on_progress)
        return train_networks(
            paths,
            splits,
            schedule,
            starts=starts,
            device=device,
            worker_count=worker_count,
            on_progress=on_progress,
        )
