"""Span and channel fields under the names that people use."""

import json
import math

import numpy as np
import pytest
from helpers import RATE, write_audio

from roomear import RoomearError
from roomear.manifests.reader import open_segment


def list_spans(corpus, header, row):
    corpus.write({"a.wav": corpus.encode(1, duration_s=3), "m.csv": f"{header}\n{row}\n"})
    return [s.error or (s.start_s, s.end_s) for s in corpus.list("m.csv")]


@pytest.mark.parametrize(
    ("names", "values"),
    [
        ("start,stop", "1,2.5"),
        ("begin,end", "1,2.5"),
        ("begin_time,end_time", "1,2.5"),
        ("start_sec,end_sec", "1,2.5"),
        ("Start (s),End (s)", "1,2.5"),
        ("Begin Time [ms],End Time [ms]", "1000,2500"),
        ("startTime,endTime", "1,2.5"),
        ("STARTTIME,ENDTIME", "1,2.5"),
        ("segment_start,segment_end", "1,2.5"),
        ("onset,offset", "1,2.5"),
        ("offset,duration", "1,1.5"),
        ("start_ms,duration_ms", "1000,1500"),
        ("start_sample,end_sample", "16000,40000"),
        ("start_sample,num_samples,sample_rate", "8000,12000,8000"),
        ("tmin,tmax", "1,2.5"),
        ("from,to", "1,2.5"),
        ("start,end", "00:00:01.000,0:02.5"),
        ("start,end,start_frame", "1,2.5,100"),
        ("span", "1-2.5"),
    ],
)
def test_span_fields_are_converted_to_seconds(corpus, names, values):
    assert list_spans(corpus, f"path,{names}", f"a.wav,{values}") == [(1, 2.5)]


@pytest.mark.parametrize(
    ("names", "values", "expected"),
    [
        ("duration", "2", (0, math.inf)),
        ("end", "2", (0, 2)),
        ("start,end", "1,-1", (1, math.inf)),
        ("start,end", ",", (0, math.inf)),
        ("end_score,start_city,end_city", "3,Rome,Oslo", (0, math.inf)),
        ("start,duration,vad_end", "1,1,9", (1, 2)),
        ("from,to", "en,de", (0, math.inf)),
        ("start_date,source_start_s,num_frames", "2020-01-01,5,7", (0, math.inf)),
    ],
)
def test_open_and_unrelated_fields(corpus, names, values, expected):
    assert list_spans(corpus, f"path,{names}", f"a.wav,{values}") == [expected]


@pytest.mark.parametrize(
    ("names", "values", "field"),
    [
        ("start,end", "soon,2", "start"),
        ("start,end", "2,1", "end"),
        ("start,end", "nan,1", "start"),
        ("start_frame,end_frame", "10,20", "start_frame"),
        ("Start (beats),End (beats)", "1,2", "Start (beats)"),
        ("start,end", "1000,2500", "end"),
        ("start_ms,end_ms", '0,"2,500"', "end_ms"),
        ("start_cs,end_cs", "100,200", "start_cs"),
        ("vad_start,vad_end", "1,2", "vad_start"),
        ("span", "first half", "span"),
        ("channel", "-1", "channel"),
    ],
)
def test_unreadable_field_is_an_error_that_names_it(corpus, names, values, field):
    (error,) = list_spans(corpus, f"path,{names}", f"a.wav,{values}")
    assert error.startswith("m.csv, line 2: ")
    assert f"`{field}`" in error


def test_repeated_span_column_is_refused(corpus):
    with pytest.raises(RoomearError, match="two columns are named `start`"):
        list_spans(corpus, "path,start,start", "a.wav,1,2")


@pytest.mark.parametrize(
    ("row", "expected"), [("16000,40000", (1, 2.5)), ("1,2.5", (1, 2.5)), ("0,0", (0, math.inf))]
)
def test_speechbrain_table_counts_samples(corpus, row, expected):
    assert list_spans(corpus, "ID,duration,wav,start,stop", f"u,3.0,a.wav,{row}") == [expected]


@pytest.mark.parametrize(
    "document",
    [
        {"key": "u", "wav": "a.wav", "start": 1, "end": 2.5},
        {"id": "u", "audio_filepath": "a.wav", "offset": 1, "duration": 1.5},
        {"id": "u", "audio": {"path": "a.wav"}, "timestamp": [1, 2.5]},
        [{"id": "u", "path": "a.wav", "begin_time": "1", "end_time": "2.5"}],
        {"u": {"wav": {"file": "{data_root}/a.wav", "start": 16000, "stop": 40000}, "length": 9}},
    ],
)
@pytest.mark.parametrize("indent", [None, 2])
def test_json_spans(corpus, document, indent):
    corpus.write({"a.wav": 1, "m.json": json.dumps(document, indent=indent)})
    (segment,) = corpus.list("m.json")
    assert (segment.id, segment.file, segment.start_s, segment.end_s) == ("u", "a.wav", 1, 2.5)


@pytest.mark.parametrize(
    ("field", "value", "levels"),
    [
        ("channel", 1, [30]),
        ("Channel", "B", [30]),
        ("channel", "1.0", [30]),
        ("channel_selector", "average", [20]),
        ("channels", [1, 0], [30, 10]),
        ("channels", 2, [10, 30]),
        ("channel", "", [10, 30]),
    ],
)
def test_channel_fields(corpus, field, value, levels):
    corpus.write(
        {"a.wav": corpus.encode(10, 30), "m.json": json.dumps({"wav": "a.wav", field: value})}
    )
    with open_segment(corpus.list("m.json")[0]) as reader:
        assert np.round(100 * reader.read()[:, 0]).tolist() == levels


def test_channel_that_names_a_publisher_gives_a_warning(corpus):
    corpus.write({"m.csv": "path,channel\na.wav,TED Talks\n"})
    (segment,) = corpus.list("m.csv")
    assert (segment.error, segment.channels) == (None, None)
    assert "`channel` is 'TED Talks'" in segment.warning


@pytest.mark.parametrize(("duration_s", "expected"), [(2, (0, math.inf)), (8, (5, 7))])
def test_audiofolder_span_applies_unless_the_clip_is_already_cut(corpus, duration_s, expected):
    corpus.write({"d/a.wav": corpus.encode(1, duration_s=duration_s)})
    corpus.write({"d/metadata.csv": "file_name,start,end\na.wav,5,7\n"})
    assert [(s.start_s, s.end_s) for s in corpus.list("d")] == [expected]


@pytest.mark.parametrize("name", ["a.wav", "a.flac"])
def test_open_segment_yields_exactly_the_span_and_channel(corpus, tmp_path, name):
    samples = np.random.default_rng(0).integers(-999, 999, (40 * RATE, 2), np.int16)
    write_audio(tmp_path / name, samples)
    corpus.write(
        {"m.csv": f"path,start,end,channel\n{name},15.5,35,1\n{name},50,51,0\n{name},0,1,2"}
    )
    inside, past_end, missing_channel = corpus.list("m.csv")
    with open_segment(inside) as reader:
        result = np.concatenate(list(reader.read_blocks()), axis=1)
    np.testing.assert_array_equal(result * 32768, samples[None, int(15.5 * RATE) : 35 * RATE, 1])
    with pytest.raises(RoomearError, match=r"ends at 40\.00 s"):
        corpus.read_level(past_end)
    with pytest.raises(RoomearError, match="no channel 2"):
        corpus.read_level(missing_channel)
