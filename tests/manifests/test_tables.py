"""Delimited, JSON and Parquet manifests, and the paths in them."""

import json
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import RATE

from roomear import RoomearError
from roomear.manifests.discovery import locate_segment
from roomear.manifests.formats import open_manifest


@pytest.mark.parametrize(
    "texts",
    [
        ['"Open the gate.', "It is late.", 'Close it again."'],
        ['"Stop," she said.', '"', 'five " nails'],
        ["plain", "plain", '"never closed'],
    ],
)
def test_bare_quotes_in_tsv_are_text(corpus, texts):
    content = "path\tsentence\n" + "".join(f"{k}.wav\t{text}\n" for k, text in enumerate(texts))
    corpus.write({"m.tsv": content})
    assert [segment.values["text"] for segment in corpus.list("m.tsv", ["text"])] == texts
    open_manifest("m.tsv").write_subset("kept.tsv", range(3))
    assert Path("kept.tsv").read_text() == content


@pytest.mark.parametrize(("name", "separator"), [("m.csv", ","), ("m.tsv", "\t")])
def test_quoted_cell_may_span_lines(corpus, name, separator):
    corpus.write({name: 'path,text\na.wav,"one\n""two"""\nb.wav,three\n'.replace(",", separator)})
    assert [s.values["text"] for s in corpus.list(name, ["text"])] == ['one\n"two"', "three"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.tsv", "path\ttext\na.wav\tx\nb.wav\tx\ty\na.wav\tz", "line 3: it has 3 cells"),
        ("m.csv", "path,text\na.wav,x\n,y\na.wav,z", "line 3: `path` is empty"),
        ("m.json", '{"wav": "a.wav"}\n{oops\n{"wav": "a.wav"}', "line 2: it is not valid JSON"),
        ("m.json", '{"wav": "a.wav"}\n5\n{"wav": "a.wav"}', "line 2: it is not a JSON object"),
        ("m.json", '{"wav": "a.wav"}\n{"wav": "a", "offset": -1}\n{"wav": "a.wav"}', "`offset`"),
    ],
)
def test_invalid_row_costs_that_row_alone(corpus, name, content, cause):
    corpus.write({"a.wav": 1, name: content})
    assert corpus.read_levels(name) == [1, None, 1]
    assert cause in corpus.list(name)[1].error


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.jsonl", '{"text": "a"}', "line 1: expected a key such as"),
        ("m.json", '[{"wav": "a"},', "not valid JSON"),
        ("m.csv", "name,text\na,b", "found no header"),
        ("m.csv", "path\né".encode("cp1252"), "not UTF-8"),
        ("m.parquet", b"PAR1", "not readable Parquet"),
        ("m.tar", b"x" * 2000, "not a whole tar"),
    ],
)
def test_unreadable_manifest_is_named_with_the_cause(corpus, name, content, cause):
    corpus.write({name: content})
    with pytest.raises(RoomearError, match=f"{name}.*{cause}"):
        corpus.list(name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("data/train/wav.scp", "u audio/a.wav"),
        ("data/nemo.json", '{"audio_filepath": "audio/a.wav"}'),
        ("data/m.csv", "path\naudio\\a.wav"),
    ],
)
@pytest.mark.parametrize("working_directory", [".", "recipe"])
def test_relative_path_resolves_from_the_recipe(
    corpus, monkeypatch, name, content, working_directory
):
    corpus.write({"recipe/audio/a.wav": 1, f"recipe/{name}": content})
    monkeypatch.chdir(working_directory)
    manifest = name if working_directory == "recipe" else f"recipe/{name}"
    assert [(corpus.read_level(s), s.warning) for s in corpus.list(manifest)] == [(1, None)]
    output = corpus.select(manifest, f"far/away/{Path(name).name}", [1]).resolve()
    monkeypatch.chdir(output.anchor)
    assert corpus.read_levels(output) == [1]


def test_ambiguous_path_prefers_the_manifests_directory_and_warns(corpus):
    corpus.write({"a.wav": 1, "data/a.wav": 2, "data/wav.scp": "u a.wav"})
    (segment,) = corpus.list("data")
    assert corpus.read_level(segment) == 2
    assert os.path.join(".", "a.wav") in segment.warning


def test_copy_keeps_urls_and_paths_that_still_resolve(corpus):
    content = "path\n../audio/a.wav\nhttps://ann:pw@host.invalid/a.wav?token=x\n"
    corpus.write({"audio/a.wav": 1, "data/m.csv": content})
    open_manifest("data/m.csv").write_subset("kept/m.csv", range(2))
    assert Path("kept/m.csv").read_text() == content


def test_common_voice_paths_count_from_clips(corpus):
    corpus.write({"cv/clips/a.mp3": 1, "cv/clips/b.mp3": 2})
    corpus.write({"cv/test.tsv": 'client_id\tpath\tsentence\nx\ta.mp3\tA\ny\tb.mp3\t"B."\n'})
    assert corpus.select("cv/test.tsv", "cv/kept.tsv", [2]).read_text().endswith('b.mp3\t"B."\n')
    assert corpus.read_levels(corpus.select("cv/test.tsv", "kept.tsv", [2])) == [2]


@pytest.mark.parametrize(
    ("source", "output"),
    [("m.csv", "k.parquet"), ("m.json", "k.csv"), ("m.tar", "k"), ("wav.scp", "out/k.csv")],
)
def test_output_of_another_format_is_refused(corpus, source, output):
    corpus.write({"m.csv": "path\n", "m.json": "", "m.tar": [], "wav.scp": ""})
    with pytest.raises(RoomearError, match=f"got {output}"):
        open_manifest(source).write_subset(output, ())
    assert not Path(output).exists()


def test_table_takes_the_separator_of_the_output_and_added_columns(corpus):
    corpus.write({"a.wav": 1, "m.csv": "path;start;text;c50_db\na.wav;0,5;a, b;old\n"})
    result = corpus.select("m.csv", "k.tsv", [1], annotate=True).read_text()
    assert result == "path\tstart\ttext\tc50_db\na.wav\t0.5\ta, b\t1.0\n"


def test_speechbrain_json_is_copied_as_one_object(corpus):
    records = {f"u{k}": {"wav": f"{{data_root}}/{k}.wav", "words": "é"} for k in (1, 2)}
    corpus.write({"1.wav": 1, "2.wav": 2, "m.json": json.dumps(records, indent=2)})
    result = json.loads(corpus.select("m.json", "k.json", [2], annotate=True).read_text("utf-8"))
    assert result == {"u2": records["u2"] | {"c50_db": 2}}


def test_ljspeech_copy_has_its_lines_and_audio(corpus):
    lines = ['a-1|"Stop," file, path|x\n', 'a-2|"Go.|y\n']
    corpus.write({"lj/wavs/a-1.wav": 1, "lj/wavs/a-2.wav": 2, "lj/metadata.csv": "".join(lines)})
    assert [(s.id, s.values) for s in corpus.list("lj", ["text"])][1] == ("a-2", {"text": '"Go.'})
    kept = corpus.select("lj", "kept", [2], annotate=True)
    assert (kept / "metadata.csv").read_text() == lines[1]
    assert (kept / "metadata.estimates.csv").read_text() == "id,c50_db\na-2,2.0\n"
    assert corpus.read_levels(kept) == [2]


PARQUET_CELLS = {
    "struct": lambda level, wav: {"bytes": wav, "path": "same.wav"},
    "struct_path": lambda level, wav: {"bytes": None if level > 1 else wav, "path": f"{level}.wav"},
    "array": lambda level, wav: {"array": np.full(RATE, level / 100), "sampling_rate": RATE},
    "samples": lambda level, wav: np.full(RATE, level / 100, np.float32),
    "channels": lambda level, wav: [[level / 100] * RATE],
    "list": lambda level, wav: [{"bytes": wav, "path": None}],
    "binary": lambda level, wav: wav,
    "path": lambda level, wav: f"{level}.wav",
}


@pytest.mark.parametrize("layout", PARQUET_CELLS)
def test_parquet_layouts_are_read_and_copied(corpus, layout):
    corpus.write({f"in/{level}.wav": level for level in (1, 2, 3)})
    cells = [PARQUET_CELLS[layout](level, corpus.encode(level)) for level in (1, 2, 3)]
    table = pa.table({"audio": cells, "sampling_rate": [RATE] * 3, "text": list("abc")})
    pq.write_table(table, "in/m.parquet", row_group_size=2)
    assert corpus.read_levels("in/m.parquet") == [1, 2, 3]
    files = [segment.file for segment in corpus.list("in/m.parquet")]
    assert [corpus.read_level(locate_segment(file)) for file in files] == [1, 2, 3]
    kept = corpus.select("in/m.parquet", "k.parquet", [2, 3], annotate=True)
    assert corpus.read_levels(kept) == [2, 3]
    result = pq.read_table(kept, columns=["text", "c50_db"]).to_pydict()
    assert result == {"text": ["b", "c"], "c50_db": [2, 3]}


def test_audio_column_chooses_between_parquet_columns(corpus):
    cells = {"clean": 1, "noisy": 2}
    table = {
        name: [{"bytes": corpus.encode(level), "path": "a.wav"}] for name, level in cells.items()
    }
    pq.write_table(pa.table(table), "m.parquet")
    assert corpus.read_levels("m.parquet", audio_column="noisy") == [2]
    with pytest.raises(RoomearError, match=r"\(clean, noisy\); choose one with --audio-column"):
        corpus.list("m.parquet")
