import subprocess
import sys

import numpy as np
import pytest
from helpers import DATA, RATE, load_example, run_cli, write_audio, write_lines

from roomear.audio import open_audio
from roomear.report.spectrogram import MAX_COLUMNS, compute_spectrogram

SPECTROGRAM = "data:image/png;base64"


def create_report(directory, source, *options):
    run_cli("report", source, *options, cwd=directory)
    return (directory / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    "rows", [[], ["a.wav,error,"], ["a.wav,ok,3", "b.wav,no_speech,", "c.wav,ok,inf"]]
)
def test_sparse_results_give_a_page(tmp_path, rows):
    write_lines(tmp_path / "r.csv", ["file,status,c50_db", *rows])
    assert f"<b>{len(rows)}</b>rows" in create_report(tmp_path, "r.csv")


def test_results_of_format_1_give_a_page(tmp_path):
    assert "C50" in create_report(tmp_path, DATA / "format-1/results.parquet")


@pytest.mark.parametrize("row_count", [1, 2])
def test_stored_url_secrets_stay_out_of_the_page(tmp_path, row_count):
    url = "http://alice:dummy-password@127.0.0.1/a.flac?token=dummy-token"
    rows = [f"{url},ok,3,see {url}", f"{url}2,error,,cannot read {url}2"]
    write_lines(tmp_path / "r.csv", ["file,status,c50_db,message", *rows[:row_count]])
    page = create_report(tmp_path, "r.csv")
    assert "http://127.0.0.1/a.flac" in page
    assert "dummy-" not in page


@pytest.mark.slow
def test_results_of_one_file_give_its_page_while_the_audio_matches(tmp_path):
    audio = write_audio(tmp_path / "a.wav", load_example("hall")[: 6 * RATE])
    run_cli("estimate", "a.wav", "-o", "r.csv", cwd=tmp_path)
    page = create_report(tmp_path, "r.csv")
    assert SPECTROGRAM in page
    assert page == create_report(tmp_path, "a.wav")
    write_audio(audio, load_example("voice")[: 8 * RATE])
    page = create_report(tmp_path, "r.csv")
    assert SPECTROGRAM not in page
    assert "the room" in page.partition("<h1>")[2].partition("</h1>")[0]


@pytest.mark.slow
def test_measurements_give_their_own_page(tmp_path, responses):
    run_cli("measure", responses / "t0.55.wav", "-o", "m.csv", "--jobs", 1, cwd=tmp_path)
    page = create_report(tmp_path, "m.csv")
    assert "T30" in page
    assert "minutes" not in page
    message = run_cli("report", "m.csv", "--min-c50", 5, cwd=tmp_path, status=2).stderr
    assert "need a table of estimates" in message


@pytest.mark.parametrize("command", [["report"], ["check"], ["compare", "a.wav"]])
def test_foreign_output_is_kept_without_force(tmp_path, command):
    output = write_lines(tmp_path / "index.html", ["<title>mine</title>"])
    assert "--force" in run_cli(*command, "a.wav", "-o", output, status=2).stderr
    assert "mine" in output.read_text()


def test_force_replaces_a_foreign_page_but_never_the_input(tmp_path):
    write_lines(tmp_path / "r.csv", ["file,status,c50_db"])
    write_lines(tmp_path / "report.html", ["<title>mine</title>"])
    assert create_report(tmp_path, "r.csv", "--force") == create_report(tmp_path, "r.csv")
    run_cli("report", "r.csv", "-o", "r.csv", "--force", cwd=tmp_path, status=2)


def test_spectrogram_locates_a_tone_across_blocks():
    times_s = np.arange(30 * 44_100) / 44_100
    with open_audio(np.sin(2 * np.pi * 2000 * times_s) * (times_s > 20), 44_100) as reader:
        spectrogram = compute_spectrogram(reader, 0, 30)
    bins, columns = np.nonzero(spectrogram.levels_db > -3)
    assert spectrogram.max_frequency_hz == pytest.approx(8000, rel=0.01)
    assert bins * 8000 / len(spectrogram.levels_db) == pytest.approx(2000, abs=40)
    assert (columns.min(), columns.max()) == pytest.approx((600, MAX_COLUMNS - 1), abs=2)


@pytest.mark.slow
def test_plotting_leaves_matplotlibs_settings_alone():
    code = (
        "import matplotlib; before = matplotlib.rcParams.copy(); "
        "from roomear.report.plotting import create_figure, render_svg; "
        "figure, (ax,) = create_figure(3, 2); ax.set_title(r'$\\x$<b>'); "
        "print(render_svg(figure)); assert dict.__eq__(matplotlib.rcParams, before)"
    )
    assert rb"$\x$&lt;b&gt;" in subprocess.check_output([sys.executable, "-c", code])
