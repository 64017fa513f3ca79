"""Reading local files and URLs alike, and writing them atomically."""

import glob
import hashlib
import io
import os
import zlib
from collections.abc import Buffer, Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any

from roomear.errors import RoomearError, format_error
from roomear.io.urls import is_http_url, is_url, redact_text, redact_url, split_query

type PathLike = str | os.PathLike[str]

# The canonical paths of the user's files in the output directory that is being written.
protected_paths = ContextVar[Collection[str]]("protected_paths", default=())

_VALIDATOR_KEYS = ("ETag", "etag", "mtime", "LastModified", "last_modified", "blob_id")


@contextmanager
def _convert_client_errors() -> Iterator[None]:
    """Raise the errors of any storage client as `OSError`, without the secrets of a URL."""
    try:
        yield
    except RoomearError:
        raise
    except ImportError as error:
        hint = " (it comes with roomear's [ray] extra)" if "s3fs" in str(error) else ""
        raise OSError(f"{error}{hint}") from None
    except FileNotFoundError:
        raise FileNotFoundError("No such file or directory") from None
    except Exception as error:  # noqa: BLE001 (the clients' errors share no other base class)
        raise OSError(redact_text(format_error(error))) from None


@contextmanager
def open_filesystem(url: str) -> Iterator[tuple[Any, str]]:
    """Yield the fsspec file system of `url` and the path within it. Failures become `OSError`."""
    import fsspec

    if "::" in url:
        raise OSError("chained URLs are not supported")
    with _convert_client_errors():
        yield fsspec.url_to_fs(url)


class _FsspecFile(io.RawIOBase):
    """An fsspec file whose read errors are `OSError`, like those of a local file."""

    def __init__(self, file: Any) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return bool(self._file.seekable())

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with _convert_client_errors():
            self._file.seek(offset, whence)
            return int(self._file.tell())

    def readinto(self, buffer: Buffer) -> int:
        with _convert_client_errors():
            return int(self._file.readinto(buffer))

    def close(self) -> None:
        self._file.close()
        super().close()


def open_binary(path: PathLike) -> IO[bytes]:
    """Open a local file or a URL for reading.

    Raises:
        OSError: On any I/O failure, here or in a later read. A read never ends early instead.
    """
    if not is_url(path):
        return open(path, "rb")
    if is_http_url(path):
        from roomear.io.http import HttpFile

        return io.BufferedReader(HttpFile(str(path)))
    with open_filesystem(str(path)) as (filesystem, inner_path):
        return io.BufferedReader(_FsspecFile(filesystem.open(inner_path, "rb")))


def path_exists(path: str, *, is_directory: bool = False) -> bool:
    """Return whether `path` is a file or, with `is_directory`, a directory.

    An HTTP directory is an HTML index page whose URL has no file extension.

    Raises:
        OSError: If the server of a URL fails.
    """
    if not is_url(path):
        return os.path.isdir(path) if is_directory else os.path.isfile(path)
    if not is_http_url(path):
        with open_filesystem(path) as (filesystem, inner_path):
            return bool((filesystem.isdir if is_directory else filesystem.isfile)(inner_path))
    from roomear.io.http import fetch_file_info

    base = split_query(path)[0]
    if is_directory and base.count("/") > 2 and os.path.splitext(base)[1][1:2].isalnum():
        return False
    try:
        return fetch_file_info(path).is_index_page == is_directory
    except FileNotFoundError:
        return False
    except PermissionError:
        if is_directory:  # many servers forbid index pages
            return False
        raise


def list_remote_files(url: str) -> list[str]:
    """Return the sorted relative paths of all files under the directory at `url`."""
    if is_http_url(url):
        from roomear.io.http import list_index_page

        return list(list_index_page(url))
    with open_filesystem(url) as (filesystem, inner_path):
        prefix_length = len(inner_path.rstrip("/")) + 1
        return sorted(name[prefix_length:] for name in filesystem.find(inner_path))


def get_fingerprint(path: str) -> tuple[int, str]:
    """Return a file's size in bytes, and a string that changes whenever the file does.

    The string is empty if the server offers no validator. Nothing may then be cached.

    Raises:
        OSError: If the file is missing or its server fails.
    """
    if not is_url(path):
        status = os.stat(path)
        return status.st_size, f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    if is_http_url(path):
        from roomear.io.http import fetch_file_info

        http_info = fetch_file_info(path)
        size, validator = http_info.size, http_info.validator
    else:
        with open_filesystem(path) as (filesystem, inner_path):
            filesystem.invalidate_cache(inner_path)
            info = filesystem.info(inner_path)
        size = info.get("size")
        validator = " ".join(str(info[key]) for key in _VALIDATOR_KEYS if info.get(key))
    return size or 0, validator and f"{size} {validator}"


@contextmanager
def wrap_read_errors(path: PathLike) -> Iterator[None]:
    """Raise I/O and decoding failures as `RoomearError`, prefixed with the redacted `path`."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise RoomearError(f"{redact_url(path)} is not UTF-8 text; save it as UTF-8") from error
    except (OSError, EOFError, zlib.error) as error:
        raise RoomearError(f"{redact_url(path)}: {format_error(error)}") from error


@contextmanager
def wrap_write_errors(path: PathLike) -> Iterator[None]:
    """Raise I/O failures as a `RoomearError` that names the redacted output `path`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise RoomearError(f"cannot write {redact_url(path)}: {format_error(error)}") from error


def get_absolute_path(path: str) -> str:
    """Return `path` in a form that does not depend on the working directory."""
    return path if is_url(path) else os.path.abspath(path)


def get_canonical_path(path: PathLike) -> str:
    """Return the same string for all names of a file: its real path, or its redacted URL."""
    return redact_url(path).rstrip("/") if is_url(path) else os.path.realpath(path)


def get_sidecar_path(output: PathLike, suffix: str) -> Path:
    """Return the path of a hidden local file that belongs to `output`, such as its lock.

    It is beside a local output, inside an output directory whose parent is read-only, and in the
    user's cache directory for a URL.
    """
    if is_url(output):
        from platformdirs import user_cache_path

        digest = hashlib.sha256(get_canonical_path(output).encode()).hexdigest()
        return user_cache_path("roomear") / f"{digest[:32]}{suffix}"
    path = Path(os.path.realpath(output))
    is_inside = path.is_dir() and not os.access(path.parent, os.W_OK)
    return (path if is_inside else path.parent) / f".{path.name[:200]}{suffix}"


def check_output_is_not_input(output: PathLike, *inputs: PathLike) -> None:
    """Raise `RoomearError` if `output` is one of `inputs`."""
    if get_canonical_path(output) in map(get_canonical_path, inputs):
        raise RoomearError(f"{redact_url(output)} is also an input; choose another output")


def remove_file(path: str) -> None:
    """Delete a local or remote file."""
    if not is_url(path):
        os.remove(path)
        return
    with open_filesystem(path) as (filesystem, inner_path):
        filesystem.rm_file(inner_path)


def remove_temporary_files(path: PathLike) -> None:
    """Delete the temporary files that killed processes left while they wrote the local `path`."""
    target = Path(os.path.realpath(path))
    for temporary in target.parent.glob(f".{glob.escape(target.name[:100])}.*.draft"):
        if temporary.name.split(".")[-2].isdecimal():
            temporary.unlink(missing_ok=True)


@contextmanager
def _replace_local_file(path: PathLike, *, durable: bool) -> Iterator[Path]:
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise OSError("it is not a regular file")
    temporary = target.with_name(f".{target.name[:100]}.{os.getpid()}.draft")
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary.touch()
    try:
        if target.exists():
            temporary.chmod(target.stat().st_mode | 0o200)
        yield temporary
        if durable:
            with temporary.open("ab") as file:
                os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def _upload_file(url: str) -> Iterator[Path]:
    import tempfile

    if is_http_url(url):
        raise OSError("HTTP URLs are read-only")
    with tempfile.TemporaryDirectory() as directory:
        yield (temporary := Path(directory, "upload"))
        with open_filesystem(url) as (filesystem, inner_path):
            filesystem.put_file(str(temporary), inner_path)


@contextmanager
def write_atomically(path: PathLike, *, durable: bool = True) -> Iterator[Path]:
    """Yield a local temporary file, which replaces `path` if the block raises nothing.

    Args:
        path: A local path or a URL. Missing parent directories are created.
        durable: Whether to wait for the disk, so that the file survives a power failure.

    Raises:
        RoomearError: If writing fails, or `path` is one of the `protected_paths`.
    """
    if (protected := protected_paths.get()) and get_canonical_path(path) in protected:
        raise RoomearError(f"{path} exists, and roomear did not write it; move it, or use --force")
    with (
        wrap_write_errors(path),
        _upload_file(str(path))
        if is_url(path)
        else _replace_local_file(path, durable=durable) as temporary,
    ):
        yield temporary


def check_writable(path: PathLike) -> None:
    """Raise `RoomearError` before a long job if `path` could not be written after it."""

    class _Rollback(Exception):
        pass

    with suppress(_Rollback), write_atomically(path):
        raise _Rollback
