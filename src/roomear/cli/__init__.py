"""The `roomear` command. Each module parses, calls the library and prints."""

import gc
import io
import os
import sys


def _configure_process() -> None:
    """Apply process-wide settings, which the library must not impose on its callers."""
    gc.set_threshold(200_000)  # no collections during the imports
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):  # --jobs alone decides the cores
        os.environ.setdefault(name, "1")
    if sys.platform == "linux":
        import ctypes

        # glibc would return each large array's pages to the system and fault them in again.
        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            trim_threshold, mmap_threshold = -1, -3
            mallopt(mmap_threshold, 32 << 20)
            mallopt(trim_threshold, 256 << 20)


def run_command(arguments: list[str] | None = None) -> None:
    """Run the command line `arguments`, by default `sys.argv`; bad input exits with status 2."""
    import click

    from roomear.cli.app import app
    from roomear.cli.display import print_message
    from roomear.errors import RoomearError
    from roomear.io.urls import redact_text

    try:
        app(arguments, prog_name="roomear", standalone_mode=False)
    except click.ClickException as error:
        error.show(text := io.StringIO())
        print(redact_text(text.getvalue()), end="", file=sys.stderr)
        sys.exit(error.exit_code)
    except click.Abort:
        raise KeyboardInterrupt from None
    except RoomearError as error:
        print_message(f"error: {error}")
        sys.exit(2)
    except OSError as error:
        print_message(f"error: {error.filename or 'input or output'}: {error.strerror or error}")
        sys.exit(2)


def main() -> None:
    """Run the command. Bad input ends it with a message and status 2, and Ctrl-C with 130."""
    try:
        _configure_process()
        run_command()
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(130)
    finally:
        if "torch" not in sys.modules:  # its bindings would report the frozen objects as leaks
            gc.freeze()  # no collection at shutdown
