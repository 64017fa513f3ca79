"""How hard to mask for each use. The command line imports this module, so it needs no NumPy."""

from roomear.errors import RoomearError

DEFAULT_PRESET = "whisper"
# The exponent of the predicted gains. Whisper is hurt more than wav2vec2 by a mask's errors.
MASK_EXPONENTS = {"whisper": 0.4, "wav2vec2": 0.9, "listening": 1.0}


def get_mask_exponent(preset: str) -> float:
    """Return the mask exponent of `preset`, or raise `RoomearError` if it is unknown."""
    if preset not in MASK_EXPONENTS:
        raise RoomearError(f"preset must be one of {', '.join(MASK_EXPONENTS)}; got {preset!r}")
    return MASK_EXPONENTS[preset]
