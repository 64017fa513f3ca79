"""The command groups. A command's module is imported only when that command is used."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

import click

from roomear import __version__

# Command name to its module under `roomear.cli`, which defines a command of that name.
COMMAND_MODULES = {
    "estimate": "estimate",
    "segment": "segment",
    "select": "select",
    "report": "report",
    "check": "check",
    "compare": "compare",
    "dereverb": "dereverb",
    "listen": "listen",
    "sweep": "sweep",
    "measure": "measure",
    "simulate": "simulate",
    "train": "train",
    "evaluate": "evaluate",
    "models": "models",
    "asr": "app",
}
ASR_COMMAND_MODULES = {
    "transcribe": "asr.transcribe",
    "calibrate": "asr.calibrate",
    "route": "asr.route",
    "train": "asr.training",
    "experiment": "asr.training",
}


class LazyGroup(click.Group):
    """A group that imports each command from `command_modules` on demand."""

    def __init__(self, *args: Any, command_modules: Mapping[str, str], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._command_modules = command_modules

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Return the command names in their declared order."""
        return list(self._command_modules)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Import and return the command `cmd_name`, or None if the group has none."""
        if cmd_name not in self._command_modules:
            return None
        module = import_module(f"roomear.cli.{self._command_modules[cmd_name]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Resolve `args[0]`. An unknown name loads all commands, so that click suggests one."""
        if args[0] not in self._command_modules:
            for name in self._command_modules:
                if command := self.get_command(ctx, name):
                    self.add_command(command, name)
        return super().resolve_command(ctx, args)


@click.group(cls=LazyGroup, command_modules=ASR_COMMAND_MODULES)
def asr() -> None:
    """Speech recognition guided by C50.

    Example: roomear asr transcribe openai/whisper-tiny meeting.flac
    """


@click.group(
    cls=LazyGroup,
    command_modules=COMMAND_MODULES,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__)
def app() -> None:
    """Estimate room acoustics from speech: clarity (C50), reverberation time, DRR and SNR.

    Example: roomear estimate recordings/ -o results.csv
    """
