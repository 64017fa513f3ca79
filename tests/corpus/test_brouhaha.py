import numpy as np
from helpers import RATE, load_example, run_cli, write_audio, write_lines

import roomear


def run_brouhaha(directory, *options, status=0):
    arguments = ["estimate", "in", "--format", "brouhaha", "-o", "out", *options]
    return run_cli(*arguments, cwd=directory, status=status)


def test_files_match_the_estimates(tmp_path):
    audio = np.r_[load_example("hall")[: 12 * RATE], load_example()[: 12 * RATE]]
    whole = roomear.estimate(write_audio(tmp_path / "in/both.wav", audio))
    write_audio(tmp_path / "in/no body.wav", np.zeros(2700 * 8))
    run_brouhaha(tmp_path)
    output = tmp_path / "out"
    assert (output / "reverb_labels.txt").read_text() == f"both {whole.c50_db}\nno_body nan\n"
    assert (output / "mean_snr_labels.txt").read_text() == f"both {whole.snr_db}\nno_body nan\n"
    c50_db = np.load(output / "c50/both.npy")
    assert len(c50_db) == len(np.load(output / "detailed_snr_labels/both.npy"))
    assert len(c50_db) == -(-24 * RATE // 270)
    assert c50_db[:400].max() < 8 < 11 < c50_db[-400:].min()
    assert np.isnan(np.load(output / "c50/no_body.npy")).sum() == 80
    start_s, end_s = whole.segments[0]
    first_line = (output / "rttm_files/both.rttm").read_text().splitlines()[0]
    assert first_line == f"SPEAKER both 1 {start_s:.3f} {end_s - start_s:.3f} <NA> <NA> A <NA> <NA>"


def test_names_that_differ_only_in_case_are_refused(tmp_path):
    for name in ("both.wav", "other/Both.flac"):
        write_audio(tmp_path / "in" / name, load_example()[:RATE])
    assert "both" in run_brouhaha(tmp_path, status=2).stderr
    assert not (tmp_path / "out").exists()


def test_only_own_output_is_replaced(tmp_path):
    path = write_audio(tmp_path / "in/a.wav", load_example()[:RATE])
    labels = write_lines(tmp_path / "out/reverb_labels.txt", ["by Brouhaha"])
    assert "--force" in run_brouhaha(tmp_path, status=2).stderr
    assert labels.read_text() == "by Brouhaha\n"
    run_brouhaha(tmp_path, "--force")
    path.rename(path.with_name("b.wav"))
    run_brouhaha(tmp_path)
    assert [file.name for file in (tmp_path / "out/c50").iterdir()] == ["b.npy"]
