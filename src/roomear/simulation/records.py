"""The costly ingredients of scenes, sampled one at a time with NumPy."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Literal

import numpy as np
import soxr
from numpy.random import Generator
from scipy import fft, signal

from roomear.acoustics.parameters import EARLY_S, find_onset
from roomear.audio import SAMPLE_RATE, FloatArray
from roomear.dsp.levels import db_to_amplitude, normalize_power, scale_to_snr
from roomear.simulation import noises
from roomear.simulation.augmentation import apply_codec, apply_telephone_band, change_tempo
from roomear.simulation.labels import compute_rir_labels
from roomear.simulation.rir_effects import sample_training_rir
from roomear.simulation.rir_filters import MAX_RIR_LENGTH
from roomear.simulation.sampling import apply_coloration, choose_item, sample_loop
from roomear.simulation.scene_config import SceneConfig
from roomear.simulation.source_data import SourceData
from roomear.simulation.speakers import find_pauses, shuffle_phrases

type RecordKind = Literal["rir", "noise", "event", "speech", "coded"]
type Record = dict[str, np.ndarray]

TRACK_LENGTH = 1 << 18  # samples of speech; 16.4 s
NOISE_LENGTH = 1 << 17
EARLY_LENGTH = round(EARLY_S * SAMPLE_RATE)
# A speaker's own room and noise must lie this far below the scene's, or they would bias its labels.
C50_MARGIN_DB = 13
SNR_MARGIN_DB = 6
CODED_GAIN = 100  # keeps quiet components within the range of float16
SYNTHETIC_NOISES: dict[str, Callable[[Generator, int], FloatArray]] = {
    "white": noises.generate_white_noise,
    "colored": noises.generate_colored_noise,
    "hum": noises.generate_hum,
    "fan": noises.generate_fan_noise,
    "rumble": noises.generate_rumble,
    "clicks": noises.generate_clicks,
    "music": noises.generate_music,
    "siren": noises.generate_siren,
    "sweeps": noises.generate_sweeps,
}


class RecordSampler:
    """Samples records from `data`. A record is a set of named arrays of fixed shapes."""

    def __init__(self, data: SourceData, config: SceneConfig) -> None:
        self._data = data
        self._config = config
        self._get_pauses = cache(lambda speaker: find_pauses(data.speech[speaker]))
        self._dry_speech = data.speech[: data.dry_speaker_count]
        weights = np.array([len(audio) for audio in data.speech]) ** 0.7
        dry_weights, other_weights = np.split(weights, [data.dry_speaker_count])
        dry_weights *= max(1, 1.5 * other_weights.sum() / dry_weights.sum())
        self._speaker_cdf = np.cumsum(weights / weights.sum())[:-1]

    def sample_records(self, kind: RecordKind, count: int, seed: list[int]) -> Record:
        """Return `count` finite records of `kind`, each field stacked along a new first axis."""
        rng = np.random.default_rng(seed)
        samplers: dict[RecordKind, Callable[[Generator], Record]] = {
            "rir": self._sample_rir,
            "noise": lambda rng: self._sample_noise(rng, self._config.noise_probabilities),
            "event": lambda rng: self._sample_noise(rng, self._config.event_probabilities),
            "speech": self._sample_speech,
            "coded": self._sample_coded_scene,
        }
        records: list[Record] = []
        while len(records) < count:
            with np.errstate(all="ignore"):
                record = samplers[kind](rng)
            if all(np.isfinite(array).all() for array in record.values()):
                records.append(record)
        return {name: np.stack([record[name] for record in records]) for name in records[0]}

    def _sample_rir(self, rng: Generator) -> Record:
        rir = sample_training_rir(rng, self._data.rirs)
        return {
            "audio": np.pad(rir, (0, MAX_RIR_LENGTH - len(rir))),
            "onset": np.array(find_onset(rir)),
            "labels": compute_rir_labels(rir),
        }

    def _sample_recorded_noise(self, rng: Generator) -> FloatArray:
        if not self._data.noises:
            return noises.generate_fan_noise(rng, NOISE_LENGTH)
        stretch = np.exp(rng.uniform(-0.3, 0.3)) if rng.random() < 0.7 else 1
        recording = choose_item(rng, self._data.noises)
        audio = sample_loop(rng, recording, int(NOISE_LENGTH / stretch) + 16)
        return normalize_power(soxr.resample(audio, 1, stretch, "LQ")[:NOISE_LENGTH])

    def _sample_noise(self, rng: Generator, probabilities: Mapping[str, float]) -> Record:
        """Return a loop of unit power, sometimes filtered and sometimes reverberated."""
        kind = str(rng.choice(list(probabilities), p=list(probabilities.values())))
        if kind == "babble":
            count = noises.BABBLE_SPEAKER_COUNT if rng.random() < 0.7 else int(rng.integers(8, 40))
            speech = self._dry_speech if rng.random() < 0.6 else self._data.speech
            audio = noises.generate_babble(rng, NOISE_LENGTH, speech, count)
        elif kind == "shaped":
            audio = noises.generate_shaped_noise(
                rng, NOISE_LENGTH, self._sample_recorded_noise(rng)
            )
        elif kind == "recorded":
            audio = self._sample_recorded_noise(rng)
            if rng.random() < 0.2:
                audio += db_to_amplitude(rng.uniform(-20, 0)) * self._sample_recorded_noise(rng)
        else:
            audio = SYNTHETIC_NOISES[kind](rng, NOISE_LENGTH)
        if kind != "white" and rng.random() < 0.6:
            audio = apply_coloration(rng, audio, 6 if kind == "recorded" else 3.5)
        if kind != "white" and rng.random() < 0.25:
            rir = sample_training_rir(rng, self._data.rirs)
            audio = fft.irfft(fft.rfft(audio) * fft.rfft(rir, NOISE_LENGTH))
        floor = 1e-4 * noises.generate_white_noise(rng, NOISE_LENGTH)
        return {"audio": (normalize_power(audio) + floor).astype(np.float16)}

    def _sample_speech(self, rng: Generator) -> Record:
        """Return shuffled phrases at a random speed, with the quality of their worst speaker."""
        lengths = [TRACK_LENGTH]
        if rng.random() < self._config.speaker_change_probability:
            first_length = int(rng.uniform(1.5, 10) * SAMPLE_RATE)
            lengths = [first_length, TRACK_LENGTH - first_length]
        speakers = np.searchsorted(self._speaker_cdf, rng.random(len(lengths)))
        turns: list[FloatArray] = []
        for speaker, length in zip(speakers.tolist(), lengths, strict=True):
            speed = 1.0 if rng.random() < 0.35 else float(np.exp(rng.uniform(-0.15, 0.2)))
            speech, pauses = self._data.speech[speaker], self._get_pauses(speaker)
            audio = shuffle_phrases(rng, speech, pauses, int(length * speed) + 16)
            audio *= db_to_amplitude(rng.uniform(-12, 6)) if turns else 1
            turns.append(soxr.resample(audio, speed, 1, "MQ")[:length])
        audio = np.concatenate(turns) * choose_item(rng, [-1, 1])
        if self._config.processing and rng.random() < 0.08:  # a loudspeaker's soft saturation
            limit = np.abs(audio).max() * rng.uniform(0.3, 1.5)
            audio = limit * np.tanh(audio / limit)
        quality = self._data.speaker_quality[speakers].min(0)
        return {"audio": audio.astype(np.float16), "quality": quality}

    def _sample_coded_scene(self, rng: Generator) -> Record:
        """Return a scene after a codec or a tempo change: early, late, noise and the mixture."""
        room = self._sample_rir(rng)
        c50_db = room["labels"][0]
        is_quiet = rng.random() < (0.7 if c50_db > 30 else 0.35)
        snr_db = rng.uniform(25, 70) if is_quiet else rng.uniform(0, 31)
        tracks = [self._sample_speech(rng) for _ in range(3)]
        track = max(tracks, key=lambda track: min(track["quality"][0], c50_db + C50_MARGIN_DB))
        dry = track["audio"].astype(np.float32)
        split = int(room["onset"]) + EARLY_LENGTH
        early = signal.oaconvolve(dry, room["audio"][:split])[:TRACK_LENGTH]
        late = np.pad(signal.fftconvolve(dry, room["audio"][split:]), (split, 0))[:TRACK_LENGTH]
        noise = self._sample_noise(rng, self._config.noise_probabilities)["audio"].astype("f4")
        noise = scale_to_snr(sample_loop(rng, noise, TRACK_LENGTH), early + late, snr_db)
        components = np.stack([early, late, noise])
        if rng.random() < 0.3:
            tempo = float(np.exp(rng.uniform(-0.3, 0.45)))
            components = change_tempo(components, tempo, int(rng.integers(200, 700)))
            mixture = components.sum(0)
        else:
            mixture = _apply_random_codec(rng, components.sum(0))
        audio = np.vstack([components, mixture]) * (CODED_GAIN / mixture.std())
        return {"audio": audio.astype("f2"), "labels": room["labels"], "quality": track["quality"]}


def _apply_random_codec(rng: Generator, audio: FloatArray) -> FloatArray:
    if rng.random() < 0.12:
        audio = apply_telephone_band(audio)
    if (codec := rng.random()) < 0.35:
        application = choose_item(rng, ["audio", "voip"])
        kbit_s = rng.uniform(7, 32)
        return apply_codec(audio, "opus", kbit_s, application=application, compression_level="3")
    if codec < 0.88:
        kbit_s = choose_item(rng, [8, 8, 8, 8, 8, 16, 16, 24, 32, 48, 64])
        sample_rate = choose_item(rng, [8000, SAMPLE_RATE]) if kbit_s <= 32 else SAMPLE_RATE
        return apply_codec(audio, "mp3", kbit_s, sample_rate)
    return apply_codec(audio, "aac", rng.uniform(20, 48), aac_coder="fast")
