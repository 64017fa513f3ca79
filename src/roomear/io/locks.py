"""The lock that keeps two jobs from writing one output."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from roomear.errors import RoomearError
from roomear.io.filesystem import (
    PathLike,
    get_sidecar_path,
    remove_temporary_files,
    wrap_write_errors,
)
from roomear.io.urls import is_url, redact_url


@contextmanager
def lock_output(output: PathLike) -> Iterator[None]:
    """Lock a file, directory or URL, and delete the temporary files that a killed job left for it.

    The operating system releases the lock if the process is killed. The lock of a URL excludes
    only this user's jobs on this machine.

    Raises:
        RoomearError: If another job holds the lock, or the lock file cannot be created.
    """
    import filelock

    path = get_sidecar_path(output, ".lock")
    with ExitStack() as stack:
        with wrap_write_errors(output):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()  # filelock reports some failures to create the file as contention
            try:
                stack.enter_context(filelock.FileLock(path, blocking=False))
            except filelock.Timeout:
                raise RoomearError(f"another job is writing {redact_url(output)}") from None
            if not is_url(output):
                remove_temporary_files(output)
        try:
            yield
        finally:
            with suppress(OSError):  # Windows keeps an open file, and filelock removes it there
                path.unlink()
