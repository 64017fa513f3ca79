"""The registry of recognition systems: those of Parada et al. (2014), a network, and controls."""

from dataclasses import dataclass
from typing import Literal

from roomear.errors import RoomearError
from roomear.inference.c50_bins import LAYOUTS

type FeatureKind = Literal["mfcc", "fv", "pca", "hlda", "hlda-no-c50"]

BASELINE = "multi"
ORACLE = "oracle"  # in place of an estimator: the true C50


@dataclass(frozen=True)
class System:
    """The definition of a system.

    Attributes:
        name: Its key in `SYSTEMS`, which recognizer files store.
        kind: Mixtures of reverberant or of clean speech, a switch between both, or the network.
        features: The transform of the MFCCs and C50.
        layout: With a layout of C50 bins, there is one set of mixtures per bin.
        is_control: Whether C50 is withheld from the network, or bins are selected at random.
    """

    name: str
    kind: Literal["multi", "clean", "switch", "fitted switch", "neural"] = "multi"
    features: FeatureKind = "mfcc"
    layout: str | None = None
    is_control: bool = False

    @property
    def trains_on_estimates(self) -> bool:
        """Whether the estimator affects the trained model."""
        is_conditioned = self.kind in ("fitted switch", "neural") and not self.is_control
        return is_conditioned or self.features in ("fv", "pca", "hlda")

    @property
    def uses_c50(self) -> bool:
        """Whether the estimator affects the hypotheses."""
        selects_model = self.kind == "switch" or (self.layout is not None and not self.is_control)
        return selects_model or self.trains_on_estimates


SYSTEMS = {
    system.name: system
    for system in (
        System("clean", "clean"),
        System(BASELINE),
        System("clean+multi", "switch"),
        System("clean+multi-fitted", "fitted switch"),
        System("fv", features="fv"),
        System("pca", features="pca"),
        System("hlda", features="hlda"),
        *(System(layout, layout=layout) for layout in LAYOUTS),
        *(System(f"{name}+hlda", features="hlda", layout=name) for name in ("ms3", "ms5", "ms11")),
        System("best", "neural"),
        System("hlda-no-c50", features="hlda-no-c50"),
        System("ms11-random", layout="ms11", is_control=True),
        System("best-no-c50", "neural", is_control=True),
    )
}


def parse_system(text: str) -> tuple[System, str | None]:
    """Return the system that `text` names, and the estimator of `NAME@MODEL`, if any.

    Raises:
        RoomearError: The name is not in `SYSTEMS`.
    """
    name, _, model = text.partition("@")
    if name not in SYSTEMS:
        raise RoomearError(f"unknown system {name!r}; the systems are {', '.join(SYSTEMS)}")
    return SYSTEMS[name], model or None
