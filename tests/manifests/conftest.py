import io
import tarfile
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import RATE

from roomear.manifests.base import Annotations
from roomear.manifests.discovery import find_segments
from roomear.manifests.formats import open_manifest
from roomear.manifests.reader import read_segment


class Corpus:
    """Builds and reads corpora in the working directory.

    Each recording has a constant level, in percent of full scale, by which tests identify it.
    """

    @staticmethod
    def encode(*levels, duration_s=1, file_format="WAV"):
        """Return an audio file with one channel for each of `levels`."""
        samples = np.tile(np.array(levels) / 100, (round(duration_s * RATE), 1))
        soundfile.write(buffer := io.BytesIO(), samples, RATE, "PCM_16", format=file_format)
        return buffer.getvalue()

    @classmethod
    def write(cls, files):
        """Write each path's content: a level, text, bytes, or a tar archive's (name, content)s."""
        for name, content in files.items():
            (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
            if not isinstance(content, list):
                path.write_bytes(cls._to_bytes(content))
                continue
            with tarfile.open(path, "w:gz" if name.endswith("gz") else "w") as archive:
                for member_name, member_content in content:
                    member = tarfile.TarInfo(member_name)
                    member.size = len(data := cls._to_bytes(member_content))
                    archive.addfile(member, io.BytesIO(data))

    @classmethod
    def _to_bytes(cls, content):
        if isinstance(content, int):
            return cls.encode(content)
        return content.encode() if isinstance(content, str) else content

    @staticmethod
    def list(path, columns=(), **options):
        return list(find_segments([path], columns, **options))

    @staticmethod
    def read_level(segment):
        return None if segment.error else round(100 * float(np.median(read_segment(segment)[0])))

    @classmethod
    def read_levels(cls, path, **options):
        return [cls.read_level(segment) for segment in cls.list(path, **options)]

    @classmethod
    def select(cls, source, output, levels, *, annotate=False, **options):
        """Copy the entries with one of `levels`; `annotate` adds the level as `c50_db`."""
        manifest = open_manifest(source)
        by_entry = {segment.entry: cls.read_level(segment) for segment in manifest.read_segments()}
        annotations = Annotations({"c50_db": float}, lambda key: {"c50_db": float(by_entry[key])})
        entries = {entry for entry, level in by_entry.items() if level in levels}
        manifest.write_subset(output, entries, annotations if annotate else None, **options)
        return Path(output)


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Corpus
