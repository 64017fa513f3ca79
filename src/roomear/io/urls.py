"""Recognizing, joining and redacting URLs. This module imports no network library."""

import hashlib
import os
import re

_SCHEME = r"[a-z][a-z0-9+]+://"
_URL_PREFIX = re.compile(_SCHEME, re.IGNORECASE)
_URL_IN_TEXT = re.compile(rf"(?<![a-z0-9+]){_SCHEME}[^\s\"<>]*[^\s\"<>'.,:;)\]]", re.IGNORECASE)
# The first alternative also covers passwords with an unescaped "/", "?" or "#", such as AWS keys.
_USERINFO = re.compile(
    rf"^({_SCHEME})(?:[^/:@?#\[]*:(?!\d*(?:[/?#]|$))[^@]*@)?(?:[^/?#]*@)?", re.IGNORECASE
)
_REDACTED_QUERY = re.compile(r"\?redacted-[0-9a-f]{16}")
_REQUEST_TARGET_QUERY = re.compile(r"(?<!\S)(/[^\s?]*)\?\S*=\S*")


def is_url(path: object) -> bool:
    """Return whether `path` is a URL, such as s3://bucket/key, and not a local path."""
    return isinstance(path, str) and bool(_URL_PREFIX.match(path))


def is_http_url(path: object) -> bool:
    """Return whether `path` is an HTTP or HTTPS URL."""
    return isinstance(path, str) and path[:8].lower().startswith(("http://", "https://"))


def split_query(path: str) -> tuple[str, str]:
    """Split a URL before its query or HTTP fragment.

    Returns:
        The URL without its query, and the query with its leading "?". A local path has no query.
    """
    if not (userinfo := _USERINFO.match(path)):
        return path, ""
    delimiter = re.compile("[?#]" if is_http_url(path) else "[?]").search(path, userinfo.end())
    return (path[: delimiter.start()], path[delimiter.start() :]) if delimiter else (path, "")


def join_path(directory: str, name: str) -> str:
    """Append `name` to a local path, or to the path of a URL, whose query stays at the end."""
    if not is_url(directory):
        return os.path.join(directory, name)
    base, query = split_query(directory)
    return f"{base.rstrip('/')}/{name}{query}"


def redact_url(path: str | os.PathLike[str]) -> str:
    """Remove `user:password@` from a URL and replace its query by a digest.

    URLs that differ only in their query stay distinct. A local path or a redacted URL is returned
    unchanged.
    """
    if not is_url(path := os.fspath(path)):
        return path
    base, query = split_query(path)
    if query and not _REDACTED_QUERY.fullmatch(query):
        digest = hashlib.sha256(query.encode(errors="backslashreplace")).hexdigest()
        query = f"?redacted-{digest[:16]}"
    return _USERINFO.sub(r"\1", base) + query


def redact_text(text: str) -> str:
    """Redact every URL in a message, and the query of every request target (`/path?key=value`)."""
    text = _URL_IN_TEXT.sub(lambda match: redact_url(match[0]), text)
    return _REQUEST_TARGET_QUERY.sub(r"\1", text)
