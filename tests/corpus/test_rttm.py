import numpy as np
import pytest
from helpers import RATE, load_example, read_csv_rows, run_cli, write_audio, write_lines
from hypothesis import given, settings, strategies as st

from roomear import RoomearError
from roomear.corpus.rttm import Diarization, Turn, remove_overlap
from roomear.manifests.segment import AudioSegment


def write_rttm(path, turns):
    """Write (recording, channel, start, end, speaker) tuples."""
    return write_lines(
        path,
        (
            f"SPEAKER {name} {channel} {start} {end - start} <NA> <NA> {speaker} <NA> <NA>"
            for name, channel, start, end, speaker in turns
        ),
    )


def split_segments(rttm, *segments):
    return [
        (part.start_s, part.end_s, part.channels, part.values.get("speaker"))
        for part in Diarization(rttm).split_segments(segments)
    ]


@settings(derandomize=True, max_examples=50, database=None, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 6), st.sampled_from("abc"))))
def test_remove_overlap_matches_a_count_per_second(specs):
    turns = [Turn(start, start + duration, speaker) for start, duration, speaker in specs]
    spans = remove_overlap(turns)
    for second in range(27):
        speakers = {turn.speaker for turn in turns if turn.start_s <= second < turn.end_s}
        result = [span.speaker for span in spans if span.start_s <= second < span.end_s]
        assert result == (list(speakers) if len(speakers) == 1 else [])
    assert not {(s.end_s, s.speaker) for s in spans} & {(s.start_s, s.speaker) for s in spans}


def test_margins_extend_only_into_time_without_a_turn():
    turns = [Turn(1, 3, "a"), Turn(3.5, 6, "a"), Turn(5, 8, "b"), Turn(8.2, 9, "a")]
    assert remove_overlap(turns, margin_s=0.25, max_gap_s=1) == [
        Turn(0.75, 5, "a"),
        Turn(6, 8.1, "b"),
        Turn(8.1, 9.25, "a"),
    ]


def test_recordings_are_found_by_name_or_by_the_rttm_files_stem(tmp_path):
    write_rttm(tmp_path / "all.rttm", [("my_talk", 1, 0, 2, "a"), ("rec", 1, 1, 9, "b")])
    write_rttm(tmp_path / "deep/x.RTTM", [("waveform", 1, 3, 4, "c")])
    write_rttm(tmp_path / "y.rttm", [("waveform", 1, 5, 6, "d")])
    assert split_segments(
        tmp_path,
        AudioSegment("audio/my talk.mp3"),
        AudioSegment("z.wav", "u1", 4, 12, values={"recording": "rec"}),
        AudioSegment("x.wav"),
        AudioSegment("y.wav"),
    ) == [(0, 2, None, "a"), (4, 9, None, "b"), (3, 4, None, "c"), (5, 6, None, "d")]


def test_turns_on_different_channels_do_not_overlap(tmp_path):
    rttm = write_rttm(tmp_path / "r.rttm", [("call", 1, 0, 5, "a"), ("call", 2, 3, 8, "b")])
    assert split_segments(rttm, AudioSegment("call.wav")) == [(0, 5, (0,), "a"), (3, 8, (1,), "b")]


def test_one_name_for_two_recordings_is_refused(tmp_path):
    rttm = write_rttm(tmp_path / "r.rttm", [("talk", 1, 0, 5, "a")])
    with pytest.raises(RoomearError, match="match both"):
        split_segments(rttm, AudioSegment("a/talk.wav"), AudioSegment("b/talk.wav"))


@pytest.mark.parametrize(
    "line", ["SPEAKER a 1 0 x <NA> <NA> s", "SPEAKER a 1 nan 1 - - s", "SPEAKER a 1 0 1", "a,b"]
)
def test_invalid_rttm_names_the_file(line, tmp_path):
    with pytest.raises(RoomearError, match=r"bad\.rttm"):
        Diarization(write_lines(tmp_path / "bad.rttm", [line]))


def test_estimate_gives_each_turn_a_row_without_overlap(tmp_path):
    audio = np.r_[load_example("hall")[: 5 * RATE], load_example("voice")[: 5 * RATE]]
    for name in ("one", "two", "unlisted"):
        write_audio(tmp_path / f"in/{name}.wav", audio)
    turns = [("one", 1, 0, 6, "A"), ("one", 1, 4, 10, "B"), ("two", 1, 5, 10, "A")]
    arguments = ["estimate", "in", "--rttm", write_rttm(tmp_path / "r.rttm", turns)]
    rows = read_csv_rows(run_cli(*arguments, cwd=tmp_path, status=1))
    assert [(row["group"], row["start_s"], row["end_s"]) for row in rows[:3]] == [
        ("A", "0.0", "4.0"),
        ("B", "6.0", "10.0"),
        ("A", "5.0", "10.0"),
    ]
    assert "has no turns" in rows[3]["message"]
    summary = read_csv_rows(run_cli(*arguments, "--summary", "speaker", cwd=tmp_path, status=1))
    assert {row["group"]: float(row["c50_db"]) > 15 for row in summary if row["c50_db"]} == {
        "in/one.wav:A": False,
        "in/two.wav:A": True,
        "B": True,
    }
