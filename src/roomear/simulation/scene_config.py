"""The distribution of training scenes."""

from dataclasses import dataclass, field

FRAME_HOP = 256  # samples; clip lengths are counted in frames of this hop
MIN_C50_BIN_DB = -12
C50_BIN_WIDTH_DB = 3


@dataclass(frozen=True)
class SceneConfig:
    """Probabilities and ranges for `SceneGenerator`. The defaults train the default model.

    Attributes:
        frame_count_probabilities: Probability of each clip length, a multiple of 4 frames.
        c50_bin_weights: Sampling weight of each 3 dB bin of C50, from -12 dB to 60 dB.
        noise_probabilities: Probability of each kind of background noise.
        event_probabilities: The same for clips without speech.
        low_noise_probability: Probability of an SNR from 30 to 75 dB instead of -3 to 31 dB.
        dry_low_noise_probability: The same in rooms above 33 dB of C50.
        no_speech_fraction: Fraction of each batch that has no speech.
        interferer_probability: Probability that the noise is another speaker.
        speaker_change_probability: Probability that the speaker changes within 16 s.
        processing: Whether clips pass through denoisers, gates, compressors, clipping, band
            limits, codecs and tempo changes. The labels remain the room's.
    """

    frame_count_probabilities: dict[int, float] = field(
        default_factory=lambda: {
            48: 0.03, 112: 0.14, 176: 0.27, 256: 0.24, 384: 0.14, 640: 0.13, 928: 0.05,
        }
    )  # fmt: skip
    c50_bin_weights: tuple[float, ...] = (0.1, 0.25, 0.7, *[1.0] * 12, 0.6, 0.45, *[0.3] * 6, 0.4)
    noise_probabilities: dict[str, float] = field(
        default_factory=lambda: {
            "recorded": 0.46, "babble": 0.17, "white": 0.12, "colored": 0.06, "clicks": 0.05,
            "fan": 0.04, "rumble": 0.04, "hum": 0.03, "music": 0.03,
        }
    )  # fmt: skip
    event_probabilities: dict[str, float] = field(
        default_factory=lambda: {
            "recorded": 0.8, "music": 0.04, "siren": 0.03, "sweeps": 0.03, "hum": 0.02,
            "clicks": 0.02, "babble": 0.02, "fan": 0.02, "colored": 0.01, "rumble": 0.01,
        }
    )  # fmt: skip
    low_noise_probability: float = 0.2
    dry_low_noise_probability: float = 0.7
    no_speech_fraction: float = 0.11
    interferer_probability: float = 0.05
    speaker_change_probability: float = 0.12
    processing: bool = True


# Gamper 2020, section III: sentences in rooms up to 33 dB of C50, with stationary noise.
PAPER_SCENES = SceneConfig(
    frame_count_probabilities={96: 0.15, 128: 0.15, 160: 0.3, 224: 0.25, 288: 0.15},
    c50_bin_weights=(0.1, 0.2, 0.6, *[1.0] * 12, *[0.0] * 9),
    noise_probabilities={"white": 1 / 3, "babble": 1 / 3, "recorded": 1 / 6, "shaped": 1 / 6},
    low_noise_probability=0.08,
    no_speech_fraction=0,
    interferer_probability=0,
    speaker_change_probability=0,
    processing=False,
)
