"""The limits for each use of a room. docs/check.md cites the sources of the standards' values."""

import math
from dataclasses import dataclass

from roomear.errors import RoomearError

OWN_SOURCE = "roomear's own"
MIN_VOLUME_M3 = 1
MAX_VOLUME_M3 = 1_000_000
MAX_CLIPPED_FRACTION = 0.001
# ANSI S12.60-2002: (largest volume in m³, longest T60 in s), for 10,000 and 20,000 cubic feet.
ANSI_CLASSROOM_LIMITS = ((283, 0.6), (566, 0.7))
DIN_MIN_VOLUME_M3 = 30
DIN_MAX_VOLUME_M3 = 1000
DIN_TOLERANCE = 1.2


@dataclass(frozen=True)
class Requirement:
    """A parameter's worst acceptable value, and who set it."""

    value: float
    source: str = OWN_SOURCE


@dataclass(frozen=True)
class UseProfile:
    """roomear's own limits for one use.

    Attributes:
        max_t60_s: Applies unless a standard covers the use and the volume.
        min_distance_ratio: The smallest practical fraction of the microphone's present distance.
    """

    description: str
    max_t60_s: float
    min_c50_db: float
    min_drr_db: float
    min_snr_db: float
    min_bandwidth_hz: float
    min_distance_ratio: float


USE_PROFILES = {
    "podcast": UseProfile("a podcast", 0.4, 20, 10, 30, 7000, 1 / 8),
    "meeting": UseProfile("meetings", 0.6, 10, 0, 20, 5000, 1 / 4),
    "classroom": UseProfile("a classroom", 0.6, 2, -10, 15, 3400, 1 / 2),
    "asr": UseProfile("speech recognition", 0.6, 10, 0, 15, 5000, 1 / 8),
}


def _get_t60_requirement(use: str, volume_m3: float | None) -> Requirement:
    if use == "classroom":
        for max_volume_m3, max_t60_s in ANSI_CLASSROOM_LIMITS:
            if (volume_m3 or 0) <= max_volume_m3:
                return Requirement(max_t60_s, "ANSI S12.60")
    if use not in ("classroom", "meeting") or volume_m3 is None:
        return Requirement(USE_PROFILES[use].max_t60_s)
    # The target of DIN 18041 for use A3, teaching and communication.
    target_s = round(0.32 * math.log10(max(volume_m3, DIN_MIN_VOLUME_M3)) - 0.17, 2)
    is_covered = DIN_MIN_VOLUME_M3 <= volume_m3 <= DIN_MAX_VOLUME_M3
    return Requirement(
        round(DIN_TOLERANCE * target_s, 2), "DIN 18041" if is_covered else OWN_SOURCE
    )


def get_requirements(use: str, volume_m3: float | None = None) -> dict[str, Requirement]:
    """Return the limit of each judged parameter, by column name.

    Args:
        use: A key of `USE_PROFILES`.
        volume_m3: The room's volume, if it is known.

    Raises:
        RoomearError: If `use` is unknown or `volume_m3` is no plausible volume.
    """
    if use not in USE_PROFILES:
        raise RoomearError(f"use must be one of {', '.join(USE_PROFILES)}; got {use!r}")
    if volume_m3 is not None and not MIN_VOLUME_M3 <= volume_m3 <= MAX_VOLUME_M3:
        raise RoomearError(
            f"the volume must be from {MIN_VOLUME_M3} to {MAX_VOLUME_M3:,} cubic meters; "
            f"got {volume_m3:g}"
        )
    profile = USE_PROFILES[use]
    return {
        "t60_s": _get_t60_requirement(use, volume_m3),
        "c50_db": Requirement(profile.min_c50_db),
        "drr_db": Requirement(profile.min_drr_db),
        "snr_db": Requirement(profile.min_snr_db),
        "clipped_share": Requirement(MAX_CLIPPED_FRACTION),
        "bandwidth_hz": Requirement(profile.min_bandwidth_hz),
    }
