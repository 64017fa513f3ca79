import tarfile

import numpy as np
import pytest
import soundfile
from helpers import RATE, load_example, read_csv_rows, run_cli, write_audio, write_lines
from hypothesis import given, settings, strategies as st

from roomear import parallel
from roomear.corpus.output_names import assign_names
from roomear.dereverberation.stream import dereverberate
from roomear.manifests.discovery import list_segments


def run_dereverb(*arguments, **options):
    return run_cli("dereverb", *arguments, "--jobs", 1, **options)


def read_audio(path):
    return soundfile.read(path, dtype="float32")[0]


def list_files(directory):
    return sorted(path.relative_to(directory).as_posix() for path in directory.rglob("[!.]*.*"))


def write_clip(path, name="voice", **options):
    return write_audio(path, load_example(name)[: 3 * RATE], **options)


def test_reverberant_files_are_treated_and_clear_files_are_copied(clips, tmp_path):
    result = run_dereverb(clips, "-o", output := tmp_path / "out")
    assert list_files(output) == ["hall.flac", "office.flac", "voice.flac"]
    assert "unchanged" in result.stderr
    np.testing.assert_array_equal(
        read_audio(output / "voice.flac"), read_audio(clips / "voice.wav")
    )
    expected = dereverberate(read_audio(clips / "hall.wav"), RATE)
    np.testing.assert_allclose(read_audio(output / "hall.flac"), expected, atol=2e-7)


@pytest.mark.parametrize(("channel_count", "name"), [(2, "a.flac"), (9, "a.wav")])
def test_length_rate_and_channels_are_kept(tmp_path, channel_count, name):
    audio = np.random.default_rng(0).uniform(-1, 1, (5001, channel_count))
    source = write_audio(tmp_path / "a.wav", audio, 44_100, subtype="PCM_24")
    run_dereverb(source, "-o", tmp_path / "out")
    assert soundfile.info(tmp_path / "out" / name).samplerate == 44_100
    np.testing.assert_array_equal(read_audio(tmp_path / "out" / name), read_audio(source))


def test_samples_above_full_scale_are_attenuated_not_clipped(tmp_path):
    audio = 4 * np.sin(np.arange(4000) * np.pi / 8)
    source = write_audio(tmp_path / "a.wav", audio, subtype="FLOAT")
    assert "attenuated by 12.04 dB" in run_dereverb(source, "-o", tmp_path / "out").stderr
    np.testing.assert_allclose(read_audio(tmp_path / "out/a.flac"), audio / 4, atol=1e-6)


def test_kaldi_directory_keeps_its_transcripts_and_drops_failed_files(kaldi, clips, tmp_path):
    (clips / "office.wav").write_bytes(b"not audio")
    result = run_dereverb(kaldi, "-o", output := tmp_path / "out", status=1)
    assert "office.wav: " in result.stderr
    segments = list_segments([output], ["speaker", "text"])
    assert [(s.id, s.values["speaker"], s.values["text"].split()[-1]) for s in segments] == [
        ("ann-1", "ann", "hall"),
        ("bob-2", "bob", "voice"),
    ]
    assert (output / "hall.flac").samefile(segments[0].file)


def test_each_of_several_manifests_gets_a_subdirectory(tmp_path):
    write_clip(tmp_path / "a.wav")
    write_lines(tmp_path / "train.csv", ["file,start_s,end_s,text", "a.wav,1,2,one"])
    with tarfile.open(tmp_path / "shard.tar", "w") as archive:
        archive.add(tmp_path / "a.wav", "b.wav")
        archive.add(write_lines(tmp_path / "b.txt", ["two"]), "b.txt")
    run_dereverb("train.csv", "shard.tar", "-o", "out", cwd=tmp_path)
    assert read_csv_rows(tmp_path / "out/train/train.csv") == [
        {"file": "a.flac", "start_s": "1", "end_s": "2", "text": "one"}
    ]
    (segment,) = list_segments([tmp_path / "out/shard/metadata.csv"], ["text"])
    assert segment.values["text"].strip() == "two"
    assert (tmp_path / "out/shard/b.flac").samefile(segment.file)


def test_second_run_redoes_only_changed_and_missing_files(tmp_path):
    for name in "abcd":
        write_clip(tmp_path / f"{name}.wav")
    run_dereverb(".", "-o", "out", cwd=tmp_path)
    modified_ns = (tmp_path / "out/a.flac").stat().st_mtime_ns
    (tmp_path / "out/b.flac").unlink()
    write_audio(tmp_path / "c.wav", np.zeros(100))
    (tmp_path / "d.wav").unlink()
    assert "1 file(s) were unchanged" in run_dereverb(".", "-o", "out", cwd=tmp_path).stderr
    assert list_files(tmp_path / "out") == ["a.flac", "b.flac", "c.flac"]
    assert (tmp_path / "out/a.flac").stat().st_mtime_ns == modified_ns
    assert len(read_audio(tmp_path / "out/c.flac")) == 100


def test_changed_preset_is_not_resumed(tmp_path):
    source, output = write_clip(tmp_path / "a.wav", "hall"), tmp_path / "out/a.flac"
    run_dereverb(source, "-o", output.parent)
    mild_level = read_audio(output).std()
    run_dereverb(source, "-o", output.parent, "--for", "listening")
    assert read_audio(output).std() < 0.9 * mild_level


def test_new_file_with_the_same_stem_renames_the_earlier_output(tmp_path):
    write_audio(tmp_path / "in/a/x.wav", np.zeros(100))
    run_dereverb("in", "-o", "out", cwd=tmp_path)
    write_audio(tmp_path / "in/b/x.wav", np.zeros(200))
    run_dereverb("in", "-o", "out", cwd=tmp_path)
    assert list_files(tmp_path / "out") == ["a/x.flac", "b/x.flac"]
    assert len(read_audio(tmp_path / "out/b/x.flac")) == 200


def test_user_files_are_replaced_only_with_force_and_inputs_never(tmp_path):
    source = write_clip(tmp_path / "in/a.flac", "hall")
    original = source.read_bytes()
    existing = write_lines(tmp_path / "out/a.flac", ["mine"])
    assert "--force" in run_dereverb(source, "-o", existing.parent, status=2).stderr
    assert existing.read_text() == "mine\n"
    run_dereverb(source, "-o", existing.parent, "--force")
    assert len(read_audio(existing)) == 3 * RATE
    result = run_dereverb(source, "-o", source.parent, "--force", status=2)
    assert "contains the input" in result.stderr
    assert source.read_bytes() == original


def test_standard_input_is_named_stdin(tmp_path):
    run_dereverb("-", "-o", tmp_path / "out", input=write_clip(tmp_path / "a.wav").read_bytes())
    assert list_files(tmp_path / "out") == ["stdin.flac"]


@pytest.mark.slow
def test_spawned_workers_write_the_files(clips, tmp_path, monkeypatch):
    monkeypatch.setattr(parallel, "get_start_method", lambda: "spawn")
    run_dereverb(clips, "-o", tmp_path / "out")
    assert len(list_files(tmp_path / "out")) == 3


def test_names_are_stems_unless_they_collide():
    expected = {
        "/data/one.wav": "one",
        "/data/a/x.wav": "a/x",
        "/data/b/X.wav": "b/X",
        "/data/y.wav": "y",
        "/data/y.mp3": "y-3",
        "/data/y-2.wav": "y-2",
        "/data/.hidden.wav": "_hidden",
        "https://user:secret@example.com/z.wav?token=secret": "z",
    }
    assert assign_names({path: path for path in expected}) == expected


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.text("aA/.-2:\udc80", min_size=1, max_size=7), max_size=8))
def test_names_are_unique_and_stay_inside_the_output(paths):
    names = assign_names({str(index): f"/data/{path}x.wav" for index, path in enumerate(paths)})
    assert len({name.casefold() for name in names.values()}) == len(paths)
    assert all(part and part[0] != "." for name in names.values() for part in name.split("/"))
