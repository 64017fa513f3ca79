"""Each format is written by its makers' library, and a filtered copy is loaded by it again."""

import json
from pathlib import Path

import datasets
import kaldiio
import lhotse
import numpy as np
import pytest
import webdataset
from helpers import RATE, read_csv_rows, run_cli

from roomear.manifests.reader import read_segment

pytestmark = pytest.mark.slow

LEVELS = {"train": (1, 2, 3), "test": (4, 5), "extra": (6,)}
CARD = """---
license: cc0-1.0
dataset_info:
  features:
  - {name: id, dtype: string}
  - {name: audio, dtype: {audio: {decode: false}}}
  splits:
  - {name: train, num_examples: 3, num_bytes: 1}
  - {name: test, num_examples: 2, num_bytes: 1}
  - {name: extra, num_examples: 1, num_bytes: 1}
configs:
- config_name: default
  data_files:
  - {split: train, path: data/train-*}
  - {split: test, path: data/test-*}
  - {split: extra, path: data/extra-*}
---
# A corpus
"""


def get_level(samples):
    return round(100 * float(np.median(samples)))


def create_dataset(corpus, levels):
    audio = [{"bytes": corpus.encode(level), "path": "a.wav"} for level in levels]
    data = datasets.Dataset.from_dict({"id": [f"u{level}" for level in levels], "audio": audio})
    return data.cast_column("audio", datasets.Audio(decode=False))


def list_rows(data):
    return {
        name: list(zip(split["id"], split["c50_db"], strict=True)) for name, split in data.items()
    }


def create_cuts(corpus):
    corpus.write({f"audio/u{level}.wav": level for level in (1, 2, 3)})
    recordings = map(lhotse.Recording.from_file, sorted(Path("audio").iterdir()))
    return lhotse.CutSet.from_cuts(recording.to_cut() for recording in recordings)


def test_hub_repository_keeps_its_splits_and_card(corpus):
    corpus.write({"repo/README.md": CARD, "repo/data/.keep": "", "repo/LICENSE": "CC0"})
    for split, levels in LEVELS.items():
        for index, level in enumerate(levels):
            name = f"repo/data/{split}-{index:05}-of-{len(levels):05}.parquet"
            create_dataset(corpus, [level]).to_parquet(name)
    assert [s.split for s in corpus.list("repo")] == ["extra"] + ["test"] * 2 + ["train"] * 3
    kept = corpus.select("repo", "kept", [2, 3, 4], annotate=True)
    result = datasets.load_dataset(str(kept), cache_dir="cache")
    assert list_rows(result) == {"train": [("u2", 2), ("u3", 3)], "test": [("u4", 4)]}
    assert result["test"][0]["audio"]["bytes"] == corpus.encode(4)
    assert (kept / "README.md").read_text().endswith("---\n# A corpus\n")
    assert (kept / "LICENSE").read_text() == "CC0"


def test_saved_dataset_keeps_its_splits(corpus):
    data = datasets.DatasetDict({name: create_dataset(corpus, LEVELS[name]) for name in LEVELS})
    data.save_to_disk("saved", num_shards={"train": 3, "test": 1, "extra": 1})
    assert [s.split for s in corpus.list("saved")] == ["extra"] + ["test"] * 2 + ["train"] * 3
    result = datasets.load_from_disk(corpus.select("saved", "kept", [2, 3, 4], annotate=True))
    assert list_rows(result) == {"train": [("u2", 2), ("u3", 3)], "test": [("u4", 4)]}
    assert result["train"].features["audio"] == datasets.Audio(decode=False)
    assert datasets.load_from_disk(corpus.select("saved/test", "one", [5]))["id"] == ["u5"]


@pytest.mark.parametrize(
    ("source", "output"), [("d", "kept"), ("d/train/metadata.csv", "kept/train/metadata.csv")]
)
def test_audiofolder_copy_has_its_audio(corpus, source, output):
    corpus.write({"d/train/a/1.wav": 1, "d/train/a/2.wav": 2, "d/test/3.wav": 3})
    corpus.write({"d/train/metadata.csv": "file_name,text\na/1.wav,one\na/2.wav,two\n"})
    corpus.write({"d/test/metadata.csv": "file_name,text\n3.wav,three\n"})
    corpus.select(source, output, [2], annotate=True)
    # Only a streamed data set can be read without torchcodec.
    result = datasets.load_dataset(
        "audiofolder", data_dir="kept", cache_dir="cache", streaming=True
    )
    assert list(result) == ["train"]
    (row,) = result["train"].with_format("arrow").decode(False)
    (row,) = row.to_pylist()
    assert (row["text"], row["c50_db"]) == ("two", 2)
    assert Path(row["audio"]["path"]).read_bytes() == corpus.encode(2)


@pytest.mark.parametrize("extension", ["tar", "tar.gz"])
def test_webdataset_shards(corpus, extension):
    Path("shards").mkdir()
    for index, levels in enumerate([(1,), (2, 3)]):
        with webdataset.TarWriter(f"shards/s-{index}.{extension}") as shard:
            for level in levels:
                shard.write(
                    {"__key__": f"u{level}", "wav": corpus.encode(level), "json": {"spk": level}}
                )
    assert [s.values["speaker"] for s in corpus.list("shards", ["speaker"])] == ["1", "2", "3"]
    corpus.select("shards", "kept", [3], annotate=True)
    (sample,) = webdataset.WebDataset(f"kept/s-{{0..1}}.{extension}", shardshuffle=False)
    assert (sample["wav"], json.loads(sample["json"])) == (
        corpus.encode(3),
        {"spk": 3, "c50_db": 3},
    )


@pytest.mark.parametrize("name", ["cuts.jsonl.gz", "cuts.json", "recordings.jsonl"])
def test_lhotse_manifest(corpus, name):
    cuts, has_cuts = create_cuts(corpus), name.startswith("cuts")
    (cuts if has_cuts else lhotse.RecordingSet.from_recordings(c.recording for c in cuts)).to_file(
        name
    )
    kept = lhotse.load_manifest(corpus.select(name, f"kept/{name}", [2, 3], annotate=has_cuts))
    assert [get_level(item.load_audio()) for item in kept] == [2, 3]
    assert not has_cuts or [cut.c50_db for cut in kept] == [2, 3]


def test_lhotse_channel_span_and_transforms(corpus):
    corpus.write({"a.wav": corpus.encode(10, 30)})
    cut = lhotse.MonoCut("c", 0.25, 0.5, 1, recording=lhotse.Recording.from_file("a.wav"))
    cuts = [cut, cut.resample(8000), cut.perturb_speed(1.1), cut.pad(2)]
    corpus.write({"cuts.jsonl": "\n".join(json.dumps(cut.to_dict()) for cut in cuts)})
    segments = corpus.list("cuts.jsonl")
    for segment, expected in zip(segments[:2], cuts, strict=False):
        samples, sample_rate = read_segment(segment)
        assert (sample_rate, len(samples)) == (expected.sampling_rate, expected.num_samples)
        assert get_level(samples) == 30
    assert "Speed" in segments[2].error
    assert "MixedCut" in segments[3].error


@pytest.mark.parametrize("source", ["shar", "shar/cuts.000001.jsonl.gz"])
def test_lhotse_shar(corpus, source):
    cuts = list(create_cuts(corpus))
    cuts = [cut.with_custom("label", cut.id.upper()) for cut in [*cuts, cuts[0].with_id("v1.2")]]
    Path("shar").mkdir()
    fields = {"recording": "flac", "label": "jsonl"}
    lhotse.CutSet.from_cuts(cuts).to_shar("shar", fields, shard_size=2, create_index=False)
    kept = lhotse.CutSet.from_shar(in_dir=corpus.select(source, "kept", [3], annotate=True))
    assert [(get_level(c.load_audio()), c.label, c.c50_db) for c in kept] == [(3, "U3", 3)]
    assert corpus.read_levels("shar") == [1, 2, 3, 1]


@pytest.mark.parametrize(
    "options", [{}, {"write_function": "soundfile", "write_kwargs": {"format": "flac"}}]
)
def test_kaldi_archive(corpus, options):
    Path("data").mkdir()
    audio = {f"u{level}": (RATE, np.full(RATE, level * 328, np.int16)) for level in (1, 2)}
    kaldiio.save_ark("data/wav.ark", audio, "data/wav.scp", **options)
    assert corpus.read_levels("data") == [1, 2]
    kept = kaldiio.load_scp(str(corpus.select("data", "kept", [2]) / "wav.scp"))
    assert [(key, len(kept[key][1])) for key in kept] == [("u2", RATE)]


def test_kaldi_directory_through_the_commands(kaldi, tmp_path):
    results, kept = tmp_path / "results.csv", tmp_path / "far/away"
    # Without `reco2dur`, lhotse starts a process pool to measure the files.
    (kaldi / "reco2dur").write_text("ann-1 6\nbob-1 6\nbob-2 6\n")
    run_cli("estimate", kaldi, "-o", results, "--jobs", 1)
    assert [row["id"] for row in read_csv_rows(results)] == ["ann-1", "bob-1", "bob-2"]
    run_cli("select", results, "--min-c50", 10, "--from", kaldi, "-o", kept)
    recordings, _, _ = lhotse.load_kaldi_data_dir(kept, RATE)
    assert [recording.load_audio().shape for recording in recordings] == [(1, 6 * RATE)] * 2
    assert (kept / "spk2utt").read_text() == "bob bob-1 bob-2\n"
