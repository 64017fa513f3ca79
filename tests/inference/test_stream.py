import subprocess

import numpy as np
import pytest
import soxr
from helpers import COMMAND, RATE, load_example, read_csv_rows, run_cli, write_audio

import roomear


@pytest.mark.slow
@pytest.mark.parametrize("sample_rate", [RATE, 44_100])
def test_stream_agrees_with_file(sample_rate):
    samples = np.r_[load_example("hall")[: 10 * RATE], load_example()[: 10 * RATE]]
    samples = soxr.resample(samples, RATE, sample_rate)
    stream, rng = roomear.Stream(sample_rate), np.random.default_rng(0)
    assert stream.estimate().status == stream.estimate(5).status == "too_short"
    for block in np.split(samples, np.sort(rng.integers(len(samples), size=100))):
        stream.push(block)
    with pytest.raises(roomear.RoomearError, match="NaN"):
        stream.push([np.nan])
    expected = roomear.estimate(samples, sample_rate).c50_db
    assert stream.estimate().c50_db == pytest.approx(expected, abs=0.2)
    recent = stream.estimate(5)
    assert (recent.start_s, recent.end_s) == (15, 20)
    assert recent.c50_db == roomear.estimate(samples[-5 * sample_rate :], sample_rate).c50_db


@pytest.mark.parametrize("sample_rate", [RATE, 44_100])
def test_polling_changes_no_field(sample_rate):
    samples = soxr.resample(load_example()[RATE : 11 * RATE // 5], RATE, sample_rate).clip(
        -0.1, 0.1
    )
    polled, unpolled = roomear.Stream(sample_rate), roomear.Stream(sample_rate)
    for block in samples.reshape(-1, sample_rate // 50):
        unpolled.push(block)
        polled.push(block)
        polled.estimate()
    assert polled.estimate() == unpolled.estimate()
    assert polled.estimate().bandwidth_hz > 3500


@pytest.mark.parametrize(("dtype", "scale"), [("int16", 2**15), ("int32", 2**31), ("int64", 2**15)])
def test_integer_blocks_share_one_scale(dtype, scale):
    samples, stream = load_example()[: 2 * RATE], roomear.Stream(RATE)
    for block in (samples * scale).astype(dtype).reshape(100, -1):
        stream.push(block)
    assert stream.estimate() == roomear.estimate(samples, RATE)


def test_listen_writes_two_rows_a_second():
    samples = (load_example()[: 2 * RATE] * 32768).astype("<i2")
    rows = read_csv_rows(run_cli("listen", "-", "--rate", RATE, input=samples.tobytes()))
    assert [float(row["end_s"]) for row in rows] == [0.5, 1, 1.5, 2]
    assert float(rows[-1]["c50_db"]) == roomear.estimate(samples, RATE).c50_db


@pytest.mark.slow
def test_listen_answers_before_input_ends(tmp_path):
    content = write_audio(tmp_path / "a.wav", load_example()).read_bytes()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "listen"], **pipes) as process:
        process.stdin.write(content[: 44 + 3 * 2 * RATE])
        process.stdin.flush()
        header, *rows = (process.stdout.readline().decode().split(",") for _ in range(5))
        process.stdin.close()
        process.stdout.read()
    assert float(rows[-1][header.index("c50_db")]) == pytest.approx(16, abs=4)
    assert process.returncode == 0
