import pytest
from helpers import DATA, read_csv_rows, write_lines

from roomear import RoomearError
from roomear.corpus.results import compute_row_hours, read_results
from roomear.schema import COLUMNS

LINES = [
    "file,channel,start_s,end_s,status,c50_db",
    "a.wav,0,0,3600,ok,25.5",
    "a.wav,0,1800,5400,no_speech,",
    "b.wav,,,,error,",
]


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet"])
def test_released_results_open_whole_with_new_columns_null(extension):
    table = read_results(DATA / f"format-1/results.{extension}")
    stored_rows = read_csv_rows(DATA / "format-1/results.csv")
    assert table.column_names == list(COLUMNS)
    for row, stored in zip(table.to_pylist(), stored_rows, strict=True):
        values = {name: COLUMNS[name](cell.lstrip("'")) for name, cell in stored.items() if cell}
        assert row == dict.fromkeys(COLUMNS) | values


@pytest.mark.parametrize(
    "lines",
    [
        [
            "\ufeffRooms",
            *(x.upper().replace(",", ";").replace("25.5", "25,5") for x in LINES[:1]),
            ";;;;;",
            "",
            *(x.replace(",", ";").replace("25.5", "25,5") + "\r" for x in LINES[1:]),
        ],
        [*LINES[:2], *LINES[:1], *LINES[2:]],
        [*(line + "NA" * line.endswith(",") for line in LINES), "Total,0,,9000,,25.5"],
        [line.replace(",ok", ", OK") + ",," for line in LINES],
    ],
    ids=["spreadsheet", "concatenated", "r-and-totals", "padded"],
)
def test_resaved_csv_equals_clean_csv(tmp_path, lines):
    expected = read_results(write_lines(tmp_path / "clean.csv", LINES))
    assert read_results(write_lines(tmp_path / "saved.csv", lines)) == expected


def test_nan_in_json_lines_is_null(tmp_path):
    path = write_lines(tmp_path / "r.jsonl", ['{"file": "a", "status": "error", "c50_db": NaN}'])
    assert read_results(path)["c50_db"].to_pylist() == [None]


def test_overlapping_windows_count_once(tmp_path):
    results = read_results(write_lines(tmp_path / "r.csv", LINES))
    assert compute_row_hours(results).tolist() == [1, 0.5, 0]


@pytest.mark.parametrize(
    ("name", "lines", "message"),
    [
        ("r.csv", [*LINES, "c.wav,0,0,1,ok,3 dB"], "column c50_db.*3 dB"),
        ("r.csv", [*LINES, "c.wav,0,0,1,fine,3"], "status 'fine'"),
        ("r.csv", ["file,status,c50_db,format", "a.wav,ok,3,9"], "upgrade roomear"),
        ("r.csv", ["file,status", "a.wav,ok"], "no column c50_db"),
        ("r.jsonl", ['{"audio_filepath": "a.wav"}'], "no column status"),
        ("r.jsonl", ['{"file": "a.wav", "status": "ok", "c50_db": 3}', '{"file'], "malformed"),
        ("r.parquet", LINES, "malformed"),
    ],
)
def test_invalid_results_name_file_and_cause(tmp_path, name, lines, message):
    with pytest.raises(RoomearError, match=f"{name}.*{message}"):
        read_results(write_lines(tmp_path / name, lines))
