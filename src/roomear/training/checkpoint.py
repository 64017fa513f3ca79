"""The file from which an interrupted training run resumes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import nn

from roomear.errors import RoomearError
from roomear.io.filesystem import write_atomically
from roomear.training.config import TrainingProgress

CHECKPOINT_FORMAT = 2


class Checkpoint:
    """Saves and restores `parts` at `path`, for the run that `run_key` identifies."""

    def __init__(
        self,
        path: Path,
        run_key: Mapping[str, object],
        parts: Sequence[nn.Module | torch.optim.Optimizer],
    ) -> None:
        self.path = path
        self._run_key = dict(run_key)
        self._parts = parts

    def save(self, progress: TrainingProgress) -> None:
        """Write the parts' state and `progress` atomically."""
        content = {
            "format": CHECKPOINT_FORMAT,
            "run": self._run_key,
            "progress": [progress.steps, progress.scenes, progress.seconds],
            "parts": [part.state_dict() for part in self._parts],
        }
        with write_atomically(self.path) as temporary_path, temporary_path.open("wb") as file:
            torch.save(content, file)

    def restore(self, device: torch.device) -> TrainingProgress:
        """Load any saved state into the parts, and return the progress.

        Raises:
            RoomearError: The file is damaged, or belongs to another run or release.
        """
        if not self.path.exists():
            return TrainingProgress()
        try:
            content = torch.load(self.path, device, weights_only=True)
            stored_format, run_key = content["format"], content["run"]
        except Exception as error:  # a damaged archive can raise nearly anything
            raise RoomearError(f"{self.path} is damaged; delete it to restart") from error
        if stored_format != CHECKPOINT_FORMAT:
            raise RoomearError(
                f"{self.path} has checkpoint format {stored_format}, not {CHECKPOINT_FORMAT}; "
                "finish the run with the release that began it, or delete the file to restart"
            )
        if run_key != self._run_key:
            raise RoomearError(
                f"{self.path} is from a run with other data or options; delete it to restart"
            )
        for part, state in zip(self._parts, content["parts"], strict=True):
            part.load_state_dict(state)
        return TrainingProgress(*content["progress"])
