import tarfile

import numpy as np
import pytest
import soundfile
import soxr
from helpers import RATE, load_example, read_csv_rows, run_cli, write_audio, write_lines

from roomear.corpus.segmentation import SegmentationConfig, segment_corpus
from roomear.limits import Limits

SAMPLE_COUNT = round(9.75 * RATE)  # up to a pause in the examples


@pytest.fixture
def recordings(tmp_path):
    """A mono office, and a stereo file with the hall on the left and the dry voice on the right.

    `datasets` would take both names for those of splits.
    """
    write_audio(tmp_path / "in/train 1.flac", load_example()[:SAMPLE_COUNT])
    stereo = np.c_[load_example("hall"), load_example("voice")][:SAMPLE_COUNT]
    write_audio(tmp_path / "in/my-test.wav", stereo)
    return tmp_path / "in"


def segment(source, output, **options):
    return segment_corpus(SegmentationConfig(inputs=source, output=output, jobs=1, **options))


def read_source(row):
    samples, rate = soundfile.read(row["source_file"], dtype="float32", always_2d=True)
    start, stop = (round(float(row[f"source_{edge}_s"]) * rate) for edge in ("start", "end"))
    return samples[start:stop, int(row["source_channel"])], rate


def list_clip_files(output):
    return sorted(path.relative_to(output).as_posix() for path in output.rglob("*.wav"))


def test_command_keeps_clips_within_limits(recordings, tmp_path):
    write_lines(recordings / "broken.wav", ["x"])
    arguments = ["--min-c50", 10, "--max-duration", 7, "-o", output := tmp_path / "out"]
    result = run_cli("segment", recordings, *arguments, status=1)
    rows = read_csv_rows(output / "metadata.csv")
    assert {(row["source_file"][-4:], row["source_channel"]) for row in rows} == {
        (".wav", "1"),
        ("flac", "0"),
    }
    assert all(float(row["c50_db"]) >= 10 and 3 <= float(row["duration_s"]) <= 7 for row in rows)
    assert sorted(row["file_name"] for row in rows) == list_clip_files(output)
    for text in (f"kept {len(rows)} clip(s)", "c50_db below 10", "broken.wav: it is not audio"):
        assert text in result.stderr
    again = read_csv_rows(run_cli("estimate", output / "metadata.csv"))
    assert [row["end_s"] for row in again] == [row["duration_s"] for row in rows]


@pytest.mark.parametrize(
    ("subtype", "rate"), [("PCM_16", 8000), ("PCM_24", 44_100), ("FLOAT", 22_050)]
)
def test_clips_are_lossless_at_the_source_rate(subtype, rate, tmp_path):
    audio = soxr.resample(load_example()[:SAMPLE_COUNT], RATE, rate)
    segment(write_audio(tmp_path / "a.wav", audio, rate, subtype=subtype), tmp_path / "out")
    (row, *_) = read_csv_rows(tmp_path / "out/metadata.csv")
    path = tmp_path / "out" / row["file_name"]
    assert (soundfile.info(path).subtype, soundfile.info(path).samplerate) == (subtype, rate)
    assert np.array_equal(soundfile.read(path, dtype="float32")[0], read_source(row)[0])


def test_identical_channels_give_each_clip_once(tmp_path):
    audio = load_example()[:SAMPLE_COUNT]
    segment(write_audio(tmp_path / "a.wav", np.c_[audio, audio]), tmp_path / "out")
    assert {row["source_channel"] for row in read_csv_rows(tmp_path / "out/metadata.csv")} == {"0"}


def test_manifest_spans_channels_and_speakers_are_honored(recordings, tmp_path):
    lines = ["id,path,start,end,channel,speaker", "u1,in/my-test.wav,3.55,9.75,1,ann"]
    segment(write_lines(tmp_path / "m.csv", lines), tmp_path / "out")
    (row,) = read_csv_rows(tmp_path / "out/metadata.csv")
    assert (row["source_id"], row["source_channel"], row["speaker"]) == ("u1", "1", "ann")
    assert 3.55 <= float(row["source_start_s"]) < 3.75
    samples, _ = soundfile.read(tmp_path / "out" / row["file_name"], dtype="float32")
    assert np.array_equal(samples, read_source(row)[0])


def test_rttm_gives_each_clip_one_speaker_without_overlap(tmp_path):
    path = write_audio(tmp_path / "talk.wav", load_example())
    lines = [
        f"SPEAKER talk 1 {turn} <NA> <NA> {name}" for turn, name in (("0 11", "A"), ("9 11", "B"))
    ]
    segment(path, tmp_path / "out", rttm=write_lines(tmp_path / "talk.rttm", lines))
    rows = read_csv_rows(tmp_path / "out/metadata.csv")
    # The pauses next to the overlap from 9 to 11 s are at 7.8 and 12.15 s.
    assert max(float(r["source_end_s"]) for r in rows if r["speaker"] == "A") == pytest.approx(
        7.8, abs=0.15
    )
    assert min(float(r["source_start_s"]) for r in rows if r["speaker"] == "B") == pytest.approx(
        12.15, abs=0.2
    )


def test_rerun_resumes_restores_and_removes_clips(recordings):
    output = recordings / "out"  # inside the input directory, whose next listing has the clips
    first = segment(recordings, output)
    expected, files = (output / "metadata.csv").read_text(), list_clip_files(output)
    notes = write_lines(output / "notes.txt", ["mine"])
    (output / files[0]).unlink()
    second = segment(recordings, output)
    assert (second.resumed_count, second.kept_hours) == (1, first.kept_hours)
    assert ((output / "metadata.csv").read_text(), list_clip_files(output)) == (expected, files)
    assert segment(recordings, output, limits=Limits(min_c50=50)).clip_count == 0
    assert list_clip_files(output) == []
    assert notes.exists()


def test_clips_of_a_failing_source_are_not_deleted(recordings, tmp_path):
    segment(source := recordings / "train 1.flac", output := tmp_path / "out")
    files = list_clip_files(output)
    source.write_text("x")
    assert segment(source, output).error_count == 1
    assert list_clip_files(output) == files != []


def test_foreign_directory_needs_force(recordings, tmp_path):
    metadata = write_lines(tmp_path / "out/metadata.csv", ["mine"])
    arguments = ["segment", recordings / "train 1.flac", "-o", metadata.parent]
    assert "--force" in run_cli(*arguments, status=2).stderr
    assert metadata.read_text() == "mine\n"
    run_cli(*arguments, "--force")
    assert read_csv_rows(metadata)


def test_limit_that_the_model_cannot_check_is_refused(recordings, tmp_path):
    arguments = ["--model", "mel128", "--min-sti", 0.5, "-o", tmp_path / "out"]
    assert "does not estimate sti" in run_cli("segment", recordings, *arguments, status=2).stderr


@pytest.mark.parametrize(
    ("format", "manifest"), [("kaldi", ""), ("nemo", "manifest.json"), ("lhotse", "cuts.jsonl.gz")]
)
def test_manifest_formats_describe_the_same_spans(format, manifest, recordings, tmp_path):
    segment(recordings, output := tmp_path / "out")
    expected = sorted(
        (row["source_file"], row["source_channel"], row["source_start_s"], row["source_end_s"])
        for row in read_csv_rows(output / "metadata.csv")
    )
    segment(recordings, output, format=format)
    assert not list_clip_files(output)
    rows = read_csv_rows(run_cli("estimate", output / manifest, "--jobs", 1))
    assert sorted((r["file"], r["channel"], r["start_s"], r["end_s"]) for r in rows) == expected


def test_embedded_audio_has_clips_but_no_manifest(recordings, tmp_path):
    with tarfile.open(shard := tmp_path / "shard.tar", "w") as archive:
        archive.add(recordings / "train 1.flac", "a.flac")
    assert segment(shard, tmp_path / "audio").clip_count > 0
    result = run_cli("segment", shard, "--format", "nemo", "-o", tmp_path / "spans", status=1)
    assert "not a plain audio file" in result.stderr


@pytest.mark.slow
def test_datasets_loads_the_audio_folder(recordings, tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    segment(recordings, output := tmp_path / "out")
    options = {"cache_dir": tmp_path / "cache", "streaming": True}  # which needs no torchcodec
    loaded = datasets.load_dataset("audiofolder", data_dir=str(output), **options)
    assert list(loaded) == ["train"]
    tables = loaded["train"].with_format("arrow").decode(False)
    rows = [row for table in tables for row in table.to_pylist()]
    assert len(rows) == len(list_clip_files(output)) >= 3
    for row in rows:
        samples, _ = soundfile.read(row["audio"]["path"], dtype="float32")
        assert np.array_equal(samples, read_source(row)[0])
        assert isinstance(row["c50_db"], float)


@pytest.mark.slow
def test_lhotse_loads_its_manifest_and_the_kaldi_directory(recordings, tmp_path):
    import lhotse

    segment(recordings, tmp_path / "audio")
    segment(recordings, tmp_path / "lhotse", format="lhotse")
    cuts = lhotse.load_manifest(tmp_path / "lhotse/cuts.jsonl.gz")
    lhotse.validate(cuts, read_data=True)
    for cut, row in zip(cuts, read_csv_rows(tmp_path / "audio/metadata.csv"), strict=True):
        assert np.array_equal(cut.load_audio()[0], read_source(row)[0])
        assert cut.c50_db == float(row["c50_db"])
    result = segment(recordings / "train 1.flac", tmp_path / "kaldi", format="kaldi")
    recording_set, supervisions, _ = lhotse.load_kaldi_data_dir(tmp_path / "kaldi", RATE)
    lhotse.validate_recordings_and_supervisions(recording_set, supervisions)
    assert len(supervisions) == result.clip_count
