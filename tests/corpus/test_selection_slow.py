"""What `select --from` writes, with its provenance record, loads with `datasets`."""

import datasets
import pyarrow as pa
import pyarrow.parquet
import pytest
from helpers import run_cli, write_lines

pytestmark = pytest.mark.slow

NAMES = ("hall", "office", "voice")


def create_audiofolder(clips):
    lines = ["file_name,text", *(f"{name}.wav,{name}" for name in NAMES)]
    return write_lines(clips / "metadata.csv", lines)


def create_parquet_repository(clips):
    (directory := clips.parent / "repository/data").mkdir(parents=True)
    for index, name in enumerate(NAMES):
        audio = {"bytes": (clips / f"{name}.wav").read_bytes(), "path": "same.wav"}
        table = pa.table({"audio": [audio], "text": [name]})
        pyarrow.parquet.write_table(table, directory / f"train-0000{index}-of-00003.parquet")
    return directory.parent


@pytest.mark.parametrize("create_source", [create_audiofolder, create_parquet_repository])
def test_annotated_rerun_loads_with_datasets(clips, tmp_path, monkeypatch, create_source):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    source, results, kept = create_source(clips), tmp_path / "r.csv", tmp_path / "kept"
    run_cli("estimate", source, "-o", results, "--jobs", 1)
    for min_c50 in (-10, 10):
        run_cli("select", results, "--min-c50", min_c50, "--annotate", "--from", source, "-o", kept)
    # Only a streamed AudioFolder can be read without torchcodec.
    data = datasets.load_dataset(str(kept), cache_dir=str(tmp_path / "cache"), streaming=True)
    rows = pa.concat_tables(data["train"].with_format("arrow").decode(False)).to_pydict()
    assert rows["text"] == ["office", "voice"]
    assert min(rows["c50_db"]) >= 10
    assert not list(kept.rglob("hall.wav"))
