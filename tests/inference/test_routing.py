import numpy as np
import pytest
from helpers import RATE, load_example

import roomear
from roomear.inference.c50_bins import C50Bins


def test_ms5_adds_two_overlapping_bins_to_ms3():
    ms3, ms5 = C50Bins.parse("ms3"), C50Bins.parse("ms5")
    assert (
        ms5.training_ranges[::2] == ms3.training_ranges == ((-np.inf, 10), (10, 20), (20, np.inf))
    )
    assert ms5.training_ranges[1::2] == ((5, 15), (15, 25))
    assert [ms5.get_bin_index(c50) for c50 in (7, 8, 15, 22, 23, None)] == [0, 1, 2, 3, 4, 2]
    assert [len(C50Bins.parse(f"ms{n}").edges) + 1 for n in (8, 11, 14, 18)] == [8, 11, 14, 18]


def test_router_calls_recognizer_of_bin():
    recognizers = [lambda audio, rate, name=name: (name, len(audio), rate) for name in "abc"]
    router = roomear.Router(recognizers, [10, 20], default=2)
    assert router(load_example("hall")[: 5 * RATE], RATE) == ("a", 5 * RATE, RATE)
    assert router(load_example()[: 5 * RATE], RATE)[0] == "b"
    assert router(np.zeros(RATE), RATE)[0] == "c"


@pytest.mark.parametrize("bands", [[10], [20, 10], "ms4"])
def test_router_rejects_invalid_bands(bands):
    with pytest.raises(roomear.RoomearError, match=r"bands|edges"):
        roomear.Router([str] * 3, bands)
