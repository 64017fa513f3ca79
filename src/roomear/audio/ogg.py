"""The page structure of Ogg files (RFC 3533), where FFmpeg does not report it."""

from roomear.audio.guarded_file import GuardedFile

CAPTURE_PATTERN = b"OggS\0"
FIRST_PAGE_PATTERN = CAPTURE_PATTERN + b"\2" + bytes(8)  # the flag, and a granule position of 0
LAST_PAGE_FLAG = 4
PAGE_HEADER_BYTES = 27
MAX_PAGE_BYTES = 65_307


def has_last_page(file: GuardedFile) -> bool:
    """Return whether `file` ends with a whole page that is flagged as the end of its stream."""
    tail = file.read_at(file.size - file.origin - MAX_PAGE_BYTES)
    page = tail[tail.rfind(CAPTURE_PATTERN) :]
    if len(page) <= PAGE_HEADER_BYTES or not page[5] & LAST_PAGE_FLAG:
        return False
    body_start = PAGE_HEADER_BYTES + page[PAGE_HEADER_BYTES - 1]
    return len(page) >= body_start + sum(page[PAGE_HEADER_BYTES:body_start])


def find_next_stream(file: GuardedFile, offset: int) -> int | None:
    """Return where a chained stream starts within two pages after `offset`, if one does."""
    index = file.read_at(offset + 1, 2 * MAX_PAGE_BYTES).find(FIRST_PAGE_PATTERN)
    return None if index < 0 else offset + 1 + index
