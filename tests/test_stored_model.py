"""A model that release 0.2.0 fine-tuned gives the estimates that it gave there."""

import pytest
from helpers import DATA, RATE, load_example

import roomear

FIELDS = ("c50_db", "c50_low_db", "c50_high_db", "t60_s", "drr_db", "snr_db", "c50_4000_db")
EXPECTED = {
    "hall": (3.49, 0.7, 6.28, 1.119, -1.26, 22.16, 3.04),
    "office": (16.24, 12.89, 19.59, 0.455, 8.71, 30.62, 16.69),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_format_1_model_keeps_its_estimates(name):
    estimator = roomear.Estimator(DATA / "format-1/tuned.onnx")
    row = estimator.estimate(load_example(name)[: 6 * RATE], RATE)
    assert (row.model, row.sti, row.t60_low_s) == ("tuned@c8953675", None, None)
    # 8-bit layers round differently from one processor to another.
    assert [getattr(row, field) for field in FIELDS] == pytest.approx(EXPECTED[name], abs=0.05)
