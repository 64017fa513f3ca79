import io

import numpy as np
import pytest
import soundfile
from helpers import RATE, generate_decay, read_csv_rows, run_cli, write_audio, write_lines
from scipy import signal

from roomear import measure
from roomear.cli import measure as measure_command
from roomear.corpus.measurement import (
    MeasurementConfig,
    is_measurement_table,
    measure_corpus,
    read_measurements,
)


def test_sweep_is_exponential_faded_and_ends_in_silence(tmp_path):
    path = tmp_path / "sweep.flac"
    run_cli("sweep", "-o", path, "--duration", 2, "--tail", 1, "--low", 50, "--high", 12_800)
    samples, sample_rate = soundfile.read(path)
    assert (len(samples) / sample_rate, np.abs(samples).max()) == pytest.approx(
        (3.5, 0.5), rel=0.01
    )
    assert not samples[-sample_rate:].any()
    sweep = samples[sample_rate // 2 : -sample_rate]
    assert np.abs(np.r_[sweep[:24], sweep[-24:]]).max() < 0.005
    hz = np.diff(np.unwrap(np.angle(signal.hilbert(sweep)))) * sample_rate / (2 * np.pi)
    assert hz[[24_000, 48_000, 72_000]] == pytest.approx([200, 800, 3200], rel=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--high", 30_000], "high_hz must be"),
        (["--low", 15_000], "low_hz must be"),
        (["--duration", "nan"], "duration_s must be"),
        (["-o", "sweep.mp3"], "must end in .wav or .flac"),
    ],
)
def test_sweep_refuses_invalid_options(options, message, tmp_path):
    assert message in run_cli("sweep", "-o", "s.wav", *options, status=2, cwd=tmp_path).stderr


def test_sweep_replaces_a_recording_only_with_force(tmp_path):
    path = write_audio(tmp_path / "take.wav", np.ones(9) / 2)
    run_cli("sweep", "-o", path, "--duration", 1, status=2)
    run_cli("sweep", "-o", path, "--duration", 1, "--force")
    run_cli("sweep", "-o", path, "--duration", 2)
    assert soundfile.info(path).duration == 5.5


def test_distorted_stereo_sweep_is_measured_and_saved_with_its_channel_delay(tmp_path):
    run_cli("sweep", "-o", tmp_path / "sweep.wav", "--duration", 2, "--tail", 0)
    played = np.tanh(2 * soundfile.read(tmp_path / "sweep.wav")[0])
    rooms = [np.r_[8, generate_decay(t60_s, 48_000, 0.8)] for t60_s in (0.3, 0.6)]
    channels = [
        np.pad(signal.fftconvolve(played, rir), (delay, 96 - delay))
        for rir, delay in zip(rooms, (0, 96), strict=True)
    ]
    write_audio(tmp_path / "take.wav", np.transpose(channels) / np.abs(channels).max(), 48_000)
    arguments = "measure", ".", "--sweep", "sweep.wav", "--save-response", "rir.flac", "--jobs", 1
    rows = read_csv_rows(run_cli(*arguments, cwd=tmp_path))
    for channel, (row, rir) in enumerate(zip(rows, rooms, strict=True)):
        expected, saved = measure(rir, 48_000), measure(tmp_path / "rir.flac", channel=channel)
        assert [float(row["c50_db"]), saved.c50_db] == pytest.approx([expected.c50_db] * 2, abs=0.2)
        assert [float(row["t60_s"]), saved.t60_s] == pytest.approx([expected.t60_s] * 2, rel=0.05)
    assert np.diff(soundfile.read(tmp_path / "rir.flac")[0].argmax(0)) == 96
    assert "--sweep" in run_cli("measure", tmp_path / "take.wav", status=1).stderr


def test_save_response_writes_one_file_per_input_and_never_an_input(responses, tmp_path):
    run_cli("measure", responses, "--save-response", tmp_path, "--jobs", 1)
    assert sorted(x.name for x in tmp_path.iterdir()) == sorted(x.name for x in responses.iterdir())
    run_cli("measure", tmp_path, "--save-response", tmp_path, "--force", status=2)
    result = run_cli("measure", responses, "--save-response", tmp_path / "one.wav", status=2)
    assert "name a directory" in result.stderr


def test_manifest_spans_and_channels_are_honored(tmp_path):
    rooms = [generate_decay(t60_s, seconds=1) / 2 for t60_s in (0.2, 0.4, 0.6, 0.5)]
    write_audio(tmp_path / "a.wav", np.c_[np.r_[*rooms[:2]], np.r_[*rooms[2:]]], subtype="FLOAT")
    lines = ["id,path,start,end,channel", "x,a.wav,0,1,0", "y,a.wav,1,2,1", "z,a.wav,5,6,0"]
    config = MeasurementConfig(inputs=write_lines(tmp_path / "m.csv", lines), jobs=1)
    x, y, z = measure_corpus(config)
    assert (y.id, y.start_s, y.end_s, y.channel, z.status) == ("y", 1, 2, 1, "error")
    assert (x.iso_t30_s, y.iso_t30_s) == pytest.approx((0.2, 0.5), rel=0.01)


def test_standard_input_is_measured():
    soundfile.write(wav := io.BytesIO(), generate_decay(0.4) / 2, RATE, format="WAV")
    (row,) = read_csv_rows(run_cli("measure", "-", input=wav.getvalue()))
    assert (row["file"], float(row["iso_t20_s"])) == ("-", pytest.approx(0.4, rel=0.01))


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet"])
def test_stored_table_reads_back_equal(extension, responses, tmp_path):
    output = tmp_path / f"rooms.{extension}"
    config = MeasurementConfig(inputs=responses / "t0.23.wav", output=output, bands="third")
    assert measure_corpus(config) == read_measurements(output)
    assert is_measurement_table(output)
    assert not is_measurement_table(write_lines(tmp_path / "r.csv", ["file,status,c50_db"]))


def test_terminal_table_has_mean_and_deviation_by_band(capsys):
    rows = [measure(generate_decay(t60_s), RATE) for t60_s in (0.8, 1.2)]
    measure_command._print_tables(rows)
    line = next(x for x in capsys.readouterr().out.splitlines() if x.strip().startswith("4000"))
    mean_s, deviation_s = (float(cell.lstrip("±")) for cell in line.split()[1:3])
    assert (mean_s, deviation_s) == pytest.approx((1, 0.4 / 2**0.5), abs=0.03)


@pytest.mark.slow
def test_report_has_plots_and_escapes_names(tmp_path):
    for name, t60_s in (("<b>a", 0.8), ("$b$", 1.2)):
        write_audio(tmp_path / f"room/{name}.wav", generate_decay(t60_s) / 2)
    write_audio(tmp_path / "room/silent.wav", np.zeros(99))
    run_cli("measure", "room", "--report", "room.html", "-o", "m.csv", status=1, cwd=tmp_path)
    run_cli("report", "m.csv", "-o", "stored.html", cwd=tmp_path)
    page, stored = ((tmp_path / name).read_text() for name in ("room.html", "stored.html"))
    assert (page.count("<svg"), stored.count("<svg")) == (6, 2)
    mean_s = np.mean([row.t60_s for row in read_measurements(tmp_path / "m.csv") if row.t60_s])
    for html in (page, stored):
        assert f"<b>{mean_s:.2f}</b>T60" in html
        assert "&lt;b&gt;a.wav" in html
        assert "it is silent" in html


def test_report_refuses_a_foreign_file_before_measuring(responses, tmp_path):
    notes = write_lines(tmp_path / "notes.html", ["mine"])
    run_cli("measure", responses, "--report", notes, "-o", tmp_path / "m.csv", status=2)
    assert (notes.read_text(), (tmp_path / "m.csv").exists()) == ("mine\n", False)
