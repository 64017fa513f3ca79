"""Selecting a speech recognizer by the estimated C50 of each recording."""

from collections.abc import Callable, Sequence
from typing import Any

from roomear.audio import AudioSource
from roomear.errors import RoomearError
from roomear.inference.c50_bins import C50Bins
from roomear.inference.estimator import Estimator, get_default_estimator


class Router[T]:
    """Calls the recognizer of the C50 bin that a recording falls in.

    Args:
        recognisers: One callable per bin, from the most reverberant to the clearest.
        bands: The edges between bins in dB, or a layout such as "ms5".
        default: The index of the recognizer for audio without an estimate; by default, that of
            the bin that holds 15 dB.
        estimator: The estimator to use; by default that of the default model.

    Raises:
        RoomearError: If `bands` or `default` does not fit `recognisers`.
    """

    def __init__(
        self,
        recognisers: Sequence[Callable[..., T]],
        bands: Sequence[float] | str = (10, 20),
        *,
        default: int | None = None,
        estimator: Estimator | None = None,
    ) -> None:
        self.bins = C50Bins.parse(bands) if isinstance(bands, str) else C50Bins.from_edges(*bands)
        bin_count = len(self.bins.training_ranges)
        if len(recognisers) != bin_count:
            raise RoomearError(
                f"bands={bands!r} needs {bin_count} recognizers, not {len(recognisers)}"
            )
        if default is not None and not 0 <= default < bin_count:
            raise RoomearError(f"default must be from 0 to {bin_count - 1}, not {default}")
        self.recognisers = recognisers
        self.default = self.bins.get_bin_index(None) if default is None else default
        self._estimator = estimator or get_default_estimator()

    def choose(self, audio: AudioSource, sample_rate: float | None = None) -> int:
        """Return the index of the recognizer for `audio`, given as to `roomear.estimate`."""
        c50_db = self._estimator.estimate(audio, sample_rate).c50_db
        return self.default if c50_db is None else self.bins.get_bin_index(c50_db)

    def __call__(self, audio: AudioSource, sample_rate: float | None = None, **options: Any) -> T:
        """Call the selected recognizer with the same arguments, and return its result."""
        arguments = (audio,) if sample_rate is None else (audio, sample_rate)
        return self.recognisers[self.choose(audio, sample_rate)](*arguments, **options)
