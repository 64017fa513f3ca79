"""`roomear asr transcribe`."""

import os
from typing import Any

import click

from roomear.cli import jobs, options
from roomear.cli.display import ProgressBar, print_message


@click.command()
@click.argument("model")
@click.argument("inputs", metavar="AUDIO...", nargs=-1, required=True)
@click.option(
    "--dereverb/--no-dereverb",
    default=None,
    help="Dereverberate first. On by default, except for a .asr file.",
)
@options.option(
    "--language", metavar="CODE", help="For a multilingual Whisper, such as en; else detected."
)
@jobs.audio_column
@options.jobs
def transcribe(**arguments: Any) -> None:
    """Print each utterance's id or file, and its words.

    MODEL is a Hugging Face speech recognizer's name or directory, or a .asr file of `asr train`.
    AUDIO is whatever `estimate` takes. The exit status is 1 if any utterance failed.

    Example: roomear asr transcribe openai/whisper-tiny meeting.flac
    """
    from roomear.asr.transcription import TranscriptionConfig, transcribe_corpus

    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "0" if os.isatty(2) else "1")
    has_failed = False
    with ProgressBar("transcribing") as bar:
        for transcript in transcribe_corpus(
            TranscriptionConfig(**arguments),
            lambda completed, total: bar.update(completed=completed, total=total),
        ):
            if transcript.error:
                has_failed = True
                print_message(transcript.error)
            else:
                print(f"{transcript.name} {transcript.text}".rstrip(), flush=True)
    raise SystemExit(1 if has_failed else 0)
