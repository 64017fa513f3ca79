"""Tar archives: WebDataset shards and tarred NeMo."""

import json
import tarfile
import zlib
from pathlib import Path

import pytest

from roomear import RoomearError
from roomear.manifests.formats import open_manifest


def list_members(path):
    with tarfile.open(path) as archive:
        return archive.getnames()


@pytest.mark.parametrize("name", ["s.tar", "s.tar.gz"])
def test_copy_gathers_members_that_are_not_adjacent(corpus, name):
    members = [("a.wav", 1), ("b.wav", 2), ("c.wav", 3), ("b.txt", "B"), ("a.seg.npy", "")]
    corpus.write({name: [*members, ("a.txt", "A")]})
    assert [s.values.get("text") for s in corpus.list(name, ["text"])] == ["A", "B", None]
    kept = corpus.select(name, f"kept-{name}", [1, 2])
    assert list_members(kept) == ["a.wav", "a.seg.npy", "a.txt", "b.wav", "b.txt"]
    assert corpus.read_levels(kept) == [1, 2]


def test_names_with_periods_are_separate_samples(corpus):
    members = [("t_0.00.wav", 1), ("t_0.00.txt", ""), ("t_0.50.wav", 2), ("t_0.50.txt", "")]
    corpus.write({"s.tar": [*members, ("t_0.json", "{}")]})
    assert [segment.id for segment in corpus.list("s.tar")] == ["t_0.00", "t_0.50"]
    kept = corpus.select("s.tar", "k.tar", [2])
    assert list_members(kept) == ["t_0.50.wav", "t_0.50.txt", "t_0.json"]


def test_audio_fields_of_one_sample_are_one_entry(corpus):
    corpus.write({"s.tar": [("a.clean.wav", 1), ("a.mic2.wav", 2)]})
    assert [(segment.id, segment.entry) for segment in corpus.list("s.tar")] == [("a", 0)] * 2
    assert corpus.read_levels("s.tar", audio_column="mic2") == [2]


def test_repeated_member_names_stay_distinct(corpus):
    corpus.write({"s.tar": [("a.wav", 1), ("a.txt", "one"), ("a.wav", 2), ("a.txt", "two")]})
    assert len({segment.file for segment in corpus.list("s.tar")}) == 2
    (segment,) = corpus.list(corpus.select("s.tar", "k.tar", [2]), ["text"])
    assert (corpus.read_level(segment), segment.values) == (2, {"text": "two"})


@pytest.mark.parametrize("name", ["s.tar", "s.tgz"])
@pytest.mark.parametrize("offset", [-100, 0, 100, 600])
def test_cut_off_archive_is_reported_and_not_copied(corpus, name, offset):
    corpus.write({"whole.tar": [("a.wav", 1), ("b.wav", 2), ("c.wav", 3)]})
    content = Path("whole.tar").read_bytes()
    content = content[: content.index(b"c.wav") + offset]
    if name.endswith("gz"):
        compressor = zlib.compressobj(wbits=31)
        content = compressor.compress(content) + compressor.flush(zlib.Z_SYNC_FLUSH)
    corpus.write({name: content})
    segments = corpus.list(name)
    assert corpus.read_level(segments[0]) == 1
    assert "cut off" in segments[-1].error

    with pytest.raises(RoomearError, match="cut off"):
        open_manifest(name).write_subset("k.tar", {0})


@pytest.mark.parametrize("source", ["nemo", "nemo/tarred_audio_manifest.json"])
def test_tarred_nemo_copy_has_every_shard_and_manifest(corpus, source):
    names = [("a.wav", 0), ("b.x.wav", 1), ("c.wav", 1), ("b.x-sub1.wav", 1)]
    records = [{"audio_filepath": name, "duration": 1, "shard_id": k} for name, k in names]
    corpus.write({
        "nemo/audio_0.tar": [("a.wav", 1)],
        "nemo/audio_1.tar": [("b.x.wav", 2), ("c.wav", 3)],
        "nemo/tarred_audio_manifest.json": "\n".join(map(json.dumps, records)),
        "nemo/sharded_manifests/manifest_1.json": "\n".join(map(json.dumps, records[1:])),
    })  # fmt: skip
    assert corpus.read_levels(source) == [1, 2, 3, 2]
    kept = corpus.select(source, "kept", [2], annotate=True)
    assert [list_members(kept / f"audio_{k}.tar") for k in (0, 1)] == [[], ["b.x.wav"]]
    for name in ("tarred_audio_manifest.json", "sharded_manifests/manifest_1.json"):
        result = list(map(json.loads, (kept / name).read_text().splitlines()))
        assert result == [record | {"c50_db": 2} for record in records[1::2]]
        assert corpus.read_levels(kept / name) == [2, 2]
