"""Listing and copying the members of tar archives."""

import io
import posixpath
import shutil
import tarfile
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import dataclass, field
from itertools import pairwise
from typing import IO, Self, cast

from roomear.errors import RoomearError
from roomear.io.filesystem import open_binary, wrap_read_errors, write_atomically
from roomear.io.urls import join_path, redact_url
from roomear.manifests.locators import TarMember
from roomear.manifests.paths import get_file_name
from roomear.manifests.segment import AudioSegment, is_audio

MAX_METADATA_BYTES = 1 << 24

type NewMember = tuple[tarfile.TarInfo, bytes | None]  # None means the source member's content


class _StrictTarInfo(tarfile.TarInfo):
    """Makes a missing or damaged header an error, where `tarfile` would end silently."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            raise
        except tarfile.HeaderError as error:
            raise tarfile.ReadError(str(error)) from error


def _is_compressed(path: str) -> bool:
    return get_file_name(path).lower().endswith("gz")


@contextmanager
def _open_archive(path: str) -> Iterator[tarfile.TarFile]:
    with wrap_read_errors(path), open_binary(path) as file:
        try:
            archive = tarfile.open(  # noqa: SIM115
                fileobj=file, mode="r:gz" if _is_compressed(path) else "r:", tarinfo=_StrictTarInfo
            )
        except tarfile.TarError as error:
            raise RoomearError(f"{redact_url(path)} is not a whole tar file: {error}") from error
        with archive:
            yield archive


@dataclass
class TarIndex:
    """The regular files of a tar archive that are not hidden.

    Attributes:
        path: The archive's path or URL.
        members: The files in archive order.
        contents: The bytes of the metadata members by data offset, if they were requested.
        error: The message for an archive that is cut off or damaged after `members`.
    """

    path: str
    members: list[tarfile.TarInfo] = field(default_factory=list)
    contents: dict[int, bytes] = field(default_factory=dict)
    error: str | None = None

    @classmethod
    def read(cls, path: str, content_suffixes: Sequence[str] = ()) -> Self:
        """List the archive in one pass, reading the members whose names end in `content_suffixes`.

        Raises:
            RoomearError: The file cannot be read, or does not start as a tar archive.
        """
        index = cls(path)
        with _open_archive(path) as archive:
            try:
                for member in archive:
                    if not member.isfile() or posixpath.basename(member.name).startswith("."):
                        continue
                    index.members.append(member)
                    is_requested = member.name.lower().endswith(tuple(content_suffixes))
                    if is_requested and (file := archive.extractfile(member)):
                        index.contents[member.offset_data] = file.read(MAX_METADATA_BYTES)
            except tarfile.TarError, EOFError:
                last_name = index.members[-1].name if index.members else "its first header"
                index.error = f"the archive is cut off or damaged at or after {last_name}"
        return index

    def get_audio_by_name(self) -> dict[str, tarfile.TarInfo]:
        """Return the audio members by name."""
        return {member.name: member for member in self.members if is_audio(member.name)}

    def locate(self, segment: AudioSegment, member: tarfile.TarInfo, suffix: str = "") -> None:
        """Point `segment` at `member`; `suffix` makes the name of a repeated member unique."""
        segment.file = join_path(self.path, member.name.lstrip("/") + suffix)
        segment.locator = TarMember(
            self.path, member.offset_data, member.size, _is_compressed(self.path)
        )

    def write_members(self, output: str, members: Iterable[NewMember]) -> None:
        """Write an archive of `members` atomically, compressed if `output` ends in gz.

        Raises:
            RoomearError: The source is cut off, so that a kept sample might be incomplete.
        """
        members = list(members)
        if members and self.error:
            raise RoomearError(f"{redact_url(self.path)}: {self.error}; restore it, and run again")
        offsets = [member.offset_data for member, content in members if content is None]
        with ExitStack() as stack:
            source = cast("IO[bytes]", stack.enter_context(_open_archive(self.path)).fileobj)
            if _is_compressed(self.path) and any(a >= b for a, b in pairwise(offsets)):
                # Each backward seek would decompress the archive from its start again.
                source.seek(0)
                spool = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(source, spool)
                source = spool
            temporary = stack.enter_context(write_atomically(output))
            archive = stack.enter_context(
                tarfile.open(temporary, "w:gz" if _is_compressed(output) else "w")
            )
            for member, content in members:
                if content is None:
                    source.seek(member.offset_data)
                    archive.addfile(member, source)
                else:
                    header = copy(member)
                    header.size, header.pax_headers = len(content), {}
                    archive.addfile(header, io.BytesIO(content))
