"""Reading files over HTTP, with timeouts and bounded retries. Every failure is an `OSError`."""

import errno
import io
import mmap
import os
import re
import tempfile
import threading
import time
from collections.abc import Buffer, Callable, Iterator
from dataclasses import dataclass
from html import unescape
from urllib.parse import urljoin

import requests
from urllib3.exceptions import HTTPError, ReadTimeoutError

from roomear.errors import format_error
from roomear.io.urls import join_path, redact_text, split_query

TIMEOUT_VARIABLE = "ROOMEAR_HTTP_TIMEOUT"
DEFAULT_TIMEOUT_S = 15.0
RETRY_DELAYS_S = (0.25, 1.0)
TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
MIN_BLOCK_BYTES = 256 << 10
MAX_BLOCK_BYTES = 8 << 20
MAX_INDEX_DEPTH = 32

_thread_state = threading.local()


@dataclass(frozen=True)
class FileInfo:
    """What the headers of a response say about a whole file."""

    size: int | None
    validator: str  # ETag and Last-Modified; empty if the server sends neither
    is_index_page: bool


def _get_session() -> requests.Session:
    """Return this thread's connection pool. A forked process must not use its parent's."""
    if getattr(_thread_state, "pid", None) != os.getpid():
        _thread_state.pid = os.getpid()
        _thread_state.session = requests.Session()
    session: requests.Session = _thread_state.session
    return session


def _get_root_cause(error: BaseException) -> BaseException:
    """Return the innermost exception. The outer ones repeat the URL, with its secrets."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return error


def _request_range[T](
    url: str, start: int, length: int, consume: Callable[[requests.Response], T]
) -> T:
    """Request `length` bytes from `start` and return `consume(response)`, with retries."""
    timeout_s = float(os.environ.get(TIMEOUT_VARIABLE) or DEFAULT_TIMEOUT_S)
    headers = {"Range": f"bytes={start}-{start + length - 1}", "Accept-Encoding": "identity"}
    requested_delay_s = 0.0
    for delay_s in (0, *RETRY_DELAYS_S):
        time.sleep(max(delay_s, requested_delay_s))
        try:
            with _get_session().get(
                url, headers=headers, timeout=timeout_s, stream=True
            ) as response:
                status = response.status_code
                if status in (200, 206) or (status == 416 and not start):  # 416: an empty file
                    return consume(response)
        except (requests.RequestException, HTTPError) as error:
            cause = _get_root_cause(error)
            if isinstance(cause, TimeoutError | ReadTimeoutError):
                raise TimeoutError(f"the server sent nothing for {timeout_s:g} s") from None
            if isinstance(error, ValueError):
                raise OSError("the URL is malformed") from None
            message = f"the connection failed: {redact_text(format_error(cause))}"
            continue
        message = f"the server answered with HTTP status {status} ({response.reason})"
        if status in (404, 410):
            raise FileNotFoundError(errno.ENOENT, message)
        if status in (401, 403):
            raise PermissionError(errno.EACCES, message)
        if status not in TRANSIENT_STATUSES:
            break
        if (retry_after := response.headers.get("Retry-After", "")).isdecimal():
            requested_delay_s = min(float(retry_after), timeout_s)
    raise OSError(message)


def _parse_headers(response: requests.Response) -> FileInfo:
    headers = response.headers
    size = {
        200: headers.get("Content-Length", ""),
        206: headers.get("Content-Range", "").rpartition("/")[2],
        416: "0",
    }[response.status_code]
    return FileInfo(
        int(size) if size.isdecimal() else None,
        " ".join(headers[name] for name in ("ETag", "Last-Modified") if name in headers),
        headers.get("Content-Type", "").startswith("text/html")
        and split_query(response.url)[0].endswith("/"),
    )


def fetch_file_info(url: str) -> FileInfo:
    """Return a file's size and validator. Signed URLs allow only GET, so this sends no HEAD."""

    def consume(response: requests.Response) -> FileInfo:
        if response.status_code == 206:
            _ = response.content  # a drained connection returns to the pool
        return _parse_headers(response)

    return _request_range(url, 0, 1, consume)


def _download_body(url: str, response: requests.Response) -> mmap.mmap | bytes:
    """Return a whole file, mapped from a temporary file.

    The last download is reused while its validator holds, since an archive is opened once for
    each member.
    """
    info = _parse_headers(response)
    key, body = getattr(_thread_state, "download", (None, b""))
    if key != (url, info) or not info.validator:
        with tempfile.TemporaryFile() as file:
            file.writelines(response.iter_content(MIN_BLOCK_BYTES))
            file.flush()
            body = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if file.tell() else b""
        _thread_state.download = ((url, info), body)
    return body


class HttpFile(io.RawIOBase):
    """A seekable file that is read in ranges, or downloaded once if the server ignores `Range`."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._position = 0
        self._block_start = 0
        self._block: mmap.mmap | bytes = b""
        self._info: FileInfo | None = None
        self._size = 0
        _request_range(url, 0, MIN_BLOCK_BYTES, self._store_block)

    def _store_block(self, response: requests.Response) -> None:
        info = _parse_headers(response)
        if self._info and self._info.validator != info.validator:
            raise OSError("the file changed on the server while it was read")
        if response.status_code == 200:
            self._block, self._block_start = _download_body(self._url, response), 0
            self._size = len(self._block)
        elif response.status_code == 206:
            content_range = response.headers.get("Content-Range", "")
            if info.size is None or not content_range.startswith(f"bytes {self._position}-"):
                raise OSError(f"the server sent the wrong Content-Range {content_range!r}")
            self._block, self._block_start = response.content, self._position
            self._size = info.size
        if self._info and self._info.size not in (None, self._size):
            raise OSError("the file changed on the server while it was read")
        self._info = info

    def readable(self) -> bool:
        """Return True."""
        return True

    def seekable(self) -> bool:
        """Return True."""
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Move the read position without a request, and return it."""
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, f"cannot seek to byte {position}")
        self._position = position
        return position

    def readinto(self, buffer: Buffer) -> int:
        """Fill `buffer` from one block. Blocks double in size while reading is sequential."""
        view = memoryview(buffer).cast("B")
        if self._position >= self._size or not view:
            return 0
        block_end = self._block_start + len(self._block)
        if not self._block_start <= self._position < block_end:
            read_ahead = 2 * len(self._block) if self._position == block_end else 0
            length = min(max(MIN_BLOCK_BYTES, read_ahead, len(view)), MAX_BLOCK_BYTES)
            _request_range(self._url, self._position, length, self._store_block)
        offset = self._position - self._block_start
        if not (data := self._block[offset : offset + len(view)]):
            raise OSError(f"the server sent no data at byte {self._position} of {self._size}")
        view[: len(data)] = data
        self._position += len(data)
        return len(data)


def list_index_page(url: str, depth: int = 0) -> Iterator[str]:
    """Yield the relative paths of the files that a directory's index page links, recursively."""
    if depth > MAX_INDEX_DEPTH:
        raise OSError(f"the server's directories nest more than {MAX_INDEX_DEPTH} deep")
    base = split_query(join_path(url, ""))[0]
    with HttpFile(join_path(url, "")) as file:
        page = file.readall().decode(errors="replace")
    links = {urljoin(base, unescape(link)) for link in re.findall(r'href="([^"?#]+)"', page, re.I)}
    for name in sorted(link[len(base) :] for link in links - {base} if link.startswith(base)):
        if name.endswith("/"):
            yield from (name + inner for inner in list_index_page(join_path(url, name), depth + 1))
        else:
            yield name
