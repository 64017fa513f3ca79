"""The training labels of an impulse response."""

import numpy as np

from roomear.acoustics import parameters
from roomear.acoustics.sti import compute_sti
from roomear.audio import SAMPLE_RATE, FloatArray
from roomear.schema import MAX_C50_DB, OCTAVE_COLUMNS

LABEL_NAMES = ("c50_db", "t60_s", "drr_db", "snr_db", *OCTAVE_COLUMNS, "sti")


def compute_rir_labels(rir: FloatArray) -> FloatArray:
    """Return the values of LABEL_NAMES for a noise-free 16 kHz `rir`, with 0 for `snr_db`.

    Values beyond what speech can reveal are clipped.
    """
    c50_db = parameters.compute_energy_ratios_db(rir, parameters.EARLY_S).clip(-20, MAX_C50_DB)
    drr_db = np.clip(parameters.compute_energy_ratios_db(rir, parameters.DIRECT_S)[0], -25, 40)
    t60_s = np.clip(np.nan_to_num(parameters.compute_t60_s(rir)), 0.03, 10)
    sti = compute_sti(rir, SAMPLE_RATE)
    return np.array([c50_db[0], t60_s, drr_db, 0, *c50_db[1:], sti], np.float32)
