import numpy as np
from hypothesis import given, settings, strategies as st

from roomear.asr.splitting import split_at_pauses


def test_chunk_ends_in_the_pause():
    audio = np.ones(4000, np.float32)
    audio[2200:2220] = 0
    assert [len(chunk) for chunk in split_at_pauses([audio], 100, 30)] == [2210, 1790]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 5000), max_size=5))
def test_chunks_are_bounded_and_cover_the_input(block_lengths):
    audio = np.random.default_rng(0).standard_normal(sum(block_lengths), np.float32)
    chunks = list(split_at_pauses(np.split(audio, np.cumsum(block_lengths, dtype=int)), 100, 30))
    np.testing.assert_array_equal(np.concatenate(chunks), audio)
    assert max(map(len, chunks)) <= 3000
