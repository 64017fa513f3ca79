import pytest
from helpers import read_csv_rows, run_cli, write_lines

from roomear.corpus.routing import RoutingConfig, route_corpus


def route_ids(source, output, bands, **options):
    config = RoutingConfig(source=source, output=output, bands=bands, jobs=1, **options)
    route_corpus(config)
    return [(path / "utt2spk").read_text().split()[::2] for path in sorted(output.glob("band*/"))]


def test_overlap_puts_entry_in_two_bins(kaldi, tmp_path):
    assert route_ids(kaldi, tmp_path / "out", "10,20") == [["ann-1"], ["bob-1"], ["bob-2"]]
    bins = route_ids(kaldi, tmp_path / "out", "10,20", overlap=True)
    assert "bob-1" in bins[1]
    assert "bob-1" in bins[0] + bins[2]


@pytest.mark.parametrize("has_record", [True, False], ids=["current", "release 0.2.0"])
def test_rerun_leaves_no_stale_bins(kaldi, tmp_path, has_record):
    output = tmp_path / "out"
    assert len(route_ids(kaldi, output, "ms5")) == 5
    if not has_record:
        (output / ".roomear.idx").unlink()
    notes = write_lines(output / "notes.txt", ["mine"])
    assert route_ids(kaldi, output, "10") == [["ann-1"], ["bob-1", "bob-2"]]
    assert notes.exists()


def test_plain_directory_is_listed_and_other_source_is_refused(clips, kaldi, tmp_path):
    options = ("--bands", 10, "--jobs", 1, "-o", tmp_path / "out")
    assert "band1.csv: 2 entries" in run_cli("asr", "route", clips, *options).stderr
    assert "another source" in run_cli("asr", "route", kaldi, *options, status=2).stderr
    assert read_csv_rows(tmp_path / "out/band0.csv") == [{"path": str(clips / "hall.wav")}]
