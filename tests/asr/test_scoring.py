"""Word errors, the paired bootstrap, and reading and normalizing transcripts."""

import gzip
import math

import jiwer
import numpy as np
import pytest
from helpers import write_lines
from hypothesis import given, settings, strategies as st

from roomear import RoomearError
from roomear.asr.scoring import compute_gain, count_word_errors
from roomear.asr.transcripts import (
    HYPOTHESIS_FIELDS,
    REFERENCE_FIELDS,
    normalize_words,
    read_transcripts,
)

WORDS = st.lists(st.sampled_from(["A", "B", "AB", "BA"]), max_size=8)
TRANSCRIPT_FILES = {
    "text": ["a Yes, sir", "", "b"],
    "bom.txt": ["\ufeffa\tyes  sir\r", "b \r", "a\tyes  sir"],
    "sclite.trn": ["yes sir (a)", "(b -12)"],
    "headerless.tsv": ["a\tyes sir", "b\t"],
    "table.tsv": ["utt_id\tsentence", 'a\t"Yes sir', "b\t"],
    "titled.CSV": ["Run 4", "", "Text;ID;Score", '"yes; sir";a;1', ";;", ";b;2"],
    "two.csv": ["id,text,hyp", "a,no,yes sir", "b,no,"],
    "nemo.json": [
        '{"audio_filepath": "a", "text": "no", "pred_text": "yes sir"}',
        '{"audio_filepath": "b", "text": "no", "pred_text": null}',
    ],
}


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(WORDS.filter(len), WORDS)
def test_word_errors_match_jiwer(reference, hypothesis):
    expected = len(reference) * jiwer.wer(" ".join(reference), " ".join(hypothesis))
    assert count_word_errors(reference, hypothesis) == round(expected)


def test_gain_interval_is_paired():
    baseline = 4 * np.random.default_rng(0).integers(1, 9, 100)
    assert compute_gain(baseline, baseline * 3 // 4) == (25, 25, 25)


def test_gain_interval_matches_binomial_closed_form():
    half_width = 100 * 1.96 * math.sqrt(0.25 * 0.75 / 400)
    gain = compute_gain(np.ones(400, int), np.tile([0, 1, 1, 1], 100))
    assert gain == pytest.approx((25, 25 - half_width, 25 + half_width), abs=0.4)


def test_gain_of_one_utterance_has_no_interval():
    np.testing.assert_equal(tuple(compute_gain(np.array([4]), np.array([3]))), (25, np.nan, np.nan))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  Don\u2019t STOP, 'Mr.' Smith-Jones!", "don't stop mr smith jones"),
        ("<unk> yes [noise] <|en|>", "yes"),
        ("Cafe\u0301 STRAßE", "café strasse"),
        ("नमस्ते दुनिया।", "नमस्ते दुनिया"),
        ("你好ok。", "你 好 ok"),
    ],
)
def test_normalization_keeps_only_words(text, expected):
    assert normalize_words(text) == expected.split()


@pytest.mark.parametrize("name", TRANSCRIPT_FILES)
def test_transcript_formats_give_equal_words(name, tmp_path):
    path = write_lines(tmp_path / name, TRANSCRIPT_FILES[name])
    (compressed := tmp_path / f"{name}.gz").write_bytes(gzip.compress(path.read_bytes()))
    for source in (path, compressed, *([tmp_path] if name == "text" else [])):
        transcripts = read_transcripts(source, HYPOTHESIS_FIELDS)
        words = {key: normalize_words(text) for key, text in transcripts.items()}
        assert words == {"a": ["yes", "sir"], "b": []}


@pytest.mark.parametrize(
    ("name", "lines", "message"),
    [
        ("text", ["a yes", "a no"], "line 2: a already has another transcript"),
        ("a.tsv", ["a\tyes\tno"], "line 1 has more than two tab-separated columns"),
        ("a.trn", ["yes"], "line 1: expected `WORDS"),
        ("a.csv", ["a,yes"], "found no header"),
        ("a.csv", ["id,hyp", "a,yes"], "line 2: found no field named ref"),
        ("a.json", ["[1]"], "line 1: expected one JSON object"),
    ],
)
def test_invalid_transcripts_name_the_cause(name, lines, message, tmp_path):
    with pytest.raises(RoomearError, match=message):
        read_transcripts(write_lines(tmp_path / name, lines), REFERENCE_FIELDS)
