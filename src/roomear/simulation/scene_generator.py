"""Batches of labeled training scenes, mixed on a torch device from pools of records.

No operation reads a tensor's value on the host. Rows are independent, so each costly effect
applies to a slice of the batch.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from roomear.audio import SAMPLE_RATE
from roomear.dsp.levels import ACTIVE_POWER_RATIO, LEVEL_FRAME_LENGTH
from roomear.simulation import batch_effects as effects
from roomear.simulation.batch_effects import convert_db_to_amplitude, sample_uniform
from roomear.simulation.batch_reverb import LEAD_LENGTH, reverberate
from roomear.simulation.labels import LABEL_NAMES
from roomear.simulation.pools import RecordPool, RecordPools
from roomear.simulation.records import C50_MARGIN_DB, CODED_GAIN, SNR_MARGIN_DB, TRACK_LENGTH
from roomear.simulation.scene_config import C50_BIN_WIDTH_DB, FRAME_HOP, MIN_C50_BIN_DB

C50_INDEX = LABEL_NAMES.index("c50_db")
DRR_INDEX = LABEL_NAMES.index("drr_db")
SNR_INDEX = LABEL_NAMES.index("snr_db")
SPEECH_CANDIDATES = 12
DRR_MARGIN_DB = 5  # DRR is unlabeled unless the speaker's own recording exceeds it by this much


class SceneBatch(NamedTuple):
    """Clips of one length. NaN marks a label that a clip does not define.

    Attributes:
        audio: The mixtures after any processing, (batch, samples).
        components: Early speech, late reverberation and noise before it, (batch, 3, samples).
        labels: The values of LABEL_NAMES, (batch, labels). All are NaN without speech.
    """

    audio: Tensor
    components: Tensor
    labels: Tensor


def _compute_active_power(audio: Tensor) -> Tensor:
    """Return `dsp.levels.compute_active_power` of each row, shape (batch, 1)."""
    power = audio.reshape(len(audio), -1, LEVEL_FRAME_LENGTH).square().mean(2)
    is_active = power >= ACTIVE_POWER_RATIO * power.amax(1, keepdim=True)
    return (power * is_active).sum(1, keepdim=True) / is_active.sum(1, keepdim=True)


def _normalize_power(audio: Tensor) -> Tensor:
    return F.rms_norm(audio, [audio.shape[1]], eps=1e-12)


def _crop_tracks(tracks: Tensor, indices: Tensor, starts: Tensor, length: int) -> Tensor:
    """Return `tracks[index, ..., start : start + length]` for each index and start, as float32."""
    return tracks.movedim(-1, 1).unfold(1, length, 1)[indices, starts].float()


class SceneGenerator:
    """Samples SceneBatch from `pools`, with torch's random generator for their device."""

    def __init__(self, pools: RecordPools) -> None:
        self._pools = pools
        self._config = pools.config
        self._bin_weights = torch.tensor(self._config.c50_bin_weights, device=pools.device)

    def _sample_by_c50(self, pool: RecordPool, count: int) -> Tensor:
        """Return record indices whose C50 follows `SceneConfig.c50_bin_weights`."""
        c50_db = pool.fields["labels"][:, C50_INDEX]
        is_filled = (torch.arange(len(c50_db), device=c50_db.device) < pool.size).float()
        bins = ((c50_db - MIN_C50_BIN_DB) / C50_BIN_WIDTH_DB).long()
        bins = bins.clamp(0, len(self._bin_weights) - 1)
        counts = torch.zeros_like(self._bin_weights).index_add_(0, bins, is_filled)
        cdf = ((self._bin_weights / (counts + pool.size / 400))[bins] * is_filled).cumsum(0)
        return torch.searchsorted(cdf, torch.rand(count, device=cdf.device) * cdf[-1] * 0.99999)

    def _sample_speech(self, c50_db: Tensor, snr_db: Tensor, length: int) -> tuple[Tensor, Tensor]:
        """Return speech whose own room and noise each scene masks, and its own DRR."""
        pool = self._pools["speech"]
        candidates = pool.sample_indices(len(c50_db), SPEECH_CANDIDATES)
        own_c50_db, own_snr_db, _ = pool.fields["quality"][candidates].unbind(2)
        min_c50_db = torch.minimum(c50_db + C50_MARGIN_DB, snr_db.clamp(min=10) + 25).clamp(max=57)
        min_snr_db = (torch.minimum(snr_db, c50_db + 25) + SNR_MARGIN_DB).clamp(max=40)
        deficit_db = (min_c50_db - own_c50_db).relu() + (min_snr_db - own_snr_db).relu() / 2
        indices = candidates.gather(1, deficit_db.argmin(1, keepdim=True))[:, 0]
        # Half of the clips open with silence and then the start of a phrase.
        total_length = LEAD_LENGTH + length
        delay = LEAD_LENGTH + sample_uniform(c50_db, 0, min(8000, length / 4))
        random_start = sample_uniform(c50_db, 0, TRACK_LENGTH - total_length)
        start = torch.where(sample_uniform(c50_db) < 0.5, -delay, random_start).long()
        positions = start + torch.arange(total_length, device=start.device)
        audio = pool.fields["audio"].take(indices[:, None] * TRACK_LENGTH + positions.clamp(min=0))
        return audio.float() * (positions >= 0), pool.fields["quality"][indices, 2]

    @staticmethod
    def _sample_noise(pool: RecordPool, count: int, length: int) -> Tensor:
        """Return excerpts of looped noises at unit power."""
        loops = pool.fields["audio"][pool.sample_indices(count)]
        starts = sample_uniform(loops, 0, loops.shape[1] - 1).long()[:, 0]
        tiled = loops.repeat(1, 1 + math.ceil(length / loops.shape[1]))
        indices = torch.arange(count, device=loops.device)
        return _normalize_power(_crop_tracks(tiled, indices, starts, length))

    def _mix_scenes(self, count: int, length: int) -> tuple[SceneBatch, Tensor]:
        """Return unprocessed scenes, and the DRR of each speaker's own recording."""
        config, rirs = self._config, self._pools["rir"]
        indices = self._sample_by_c50(rirs, count)
        labels = rirs.fields["labels"][indices]
        c50_db = labels[:, C50_INDEX, None]
        probabilities = config.dry_low_noise_probability, config.low_noise_probability
        has_low_noise = sample_uniform(labels) < torch.where(c50_db > 33, *probabilities)
        snr_db = torch.where(
            has_low_noise, sample_uniform(labels, 30, 75), sample_uniform(labels, -3, 31)
        )
        labels[:, SNR_INDEX] = snr_db[:, 0]
        dry, own_drr_db = self._sample_speech(c50_db, snr_db, length)
        speech = reverberate(dry, rirs.fields["audio"][indices], rirs.fields["onset"][indices])
        wet = speech.sum(1)
        noise = self._sample_noise(self._pools["noise"], count, length)
        has_speech = dry[:, LEAD_LENGTH:].square().sum(1, keepdim=True) > 0.1 * SAMPLE_RATE
        has_interferer = (sample_uniform(wet) < config.interferer_probability) & has_speech
        background = noise * convert_db_to_amplitude(sample_uniform(wet, -25, -5))
        interferer = _normalize_power(_normalize_power(wet.roll(1, 0)) + background)
        noise = torch.where(has_interferer & (snr_db > 10) & (snr_db < 35), interferer, noise)
        speech = speech * (has_speech * (_compute_active_power(wet) + 1e-12).rsqrt())[..., None]
        noise = noise * convert_db_to_amplitude(-snr_db * has_speech)
        components = torch.cat([speech, noise[:, None]], 1)
        labels = torch.where(has_speech, labels, torch.nan)
        return SceneBatch(components.sum(1), components, labels), own_drr_db

    def _sample_events(self, count: int, length: int) -> SceneBatch:
        """Return scenes without speech: an event, sometimes over a background noise."""
        event = self._sample_noise(self._pools["event"], count, length)
        background = self._sample_noise(self._pools["noise"], count, length)
        audio = event + background * convert_db_to_amplitude(sample_uniform(event, -110, -5))
        labels = audio.new_full((count, len(LABEL_NAMES)), torch.nan)
        return SceneBatch(audio, F.pad(audio[:, None], (0, 0, 2, 0)), labels)

    def _sample_coded_scenes(self, count: int, length: int) -> tuple[SceneBatch, Tensor]:
        """Return crops of the scenes that passed through a codec, and each speaker's own DRR."""
        pool = self._pools["coded"]
        indices = self._sample_by_c50(pool, count)
        starts = sample_uniform(indices, 0, TRACK_LENGTH - length).long()[:, 0]
        crops = _crop_tracks(pool.fields["audio"], indices, starts, length) / CODED_GAIN
        early, late, noise, audio = crops.unbind(1)
        labels = pool.fields["labels"][indices]
        snr = _compute_active_power(early + late)[:, 0] / (noise.square().mean(1) + 1e-12)
        labels[:, SNR_INDEX] = 10 * torch.log10(snr + 1e-12).clamp(max=7.5)
        has_speech = early.square().sum(1, keepdim=True) > 0.01 * SAMPLE_RATE
        batch = SceneBatch(audio, crops[:, :3], torch.where(has_speech, labels, torch.nan))
        return batch, pool.fields["quality"][indices, 2]

    def _process_scenes(self, batch: SceneBatch, own_drr_db: Tensor) -> None:
        """Apply each effect in place to its fraction of the rows."""
        audio, components, labels = batch
        rounding = float(torch.rand(()))

        def select_rows(*ranges: tuple[float, float]) -> list[slice]:
            bounds = ([int(x * len(audio) + rounding) for x in bounds] for bounds in ranges)
            return [slice(start, stop) for start, stop in bounds if stop > start]

        for n_fft, bounds in (512, (0, 0.04)), (1024, (0.04, 0.06)), (256, (0.06, 0.075)):
            for rows in select_rows(bounds):
                audio[rows] = effects.suppress_noise(
                    audio[rows], components[rows, :2].sum(1), n_fft
                )
        for effect, ranges in (
            (effects.apply_gate, [(0.06, 0.12)]),
            (effects.apply_compressor, [(0.1, 0.19)]),
            (effects.apply_clipping, [(0.18, 0.22)]),
            (effects.apply_band_limit, [(0.02, 0.04), (0.16, 0.19), (0.22, 0.38)]),
        ):
            for rows in select_rows(*ranges):
                audio[rows] = effect(audio[rows])
        for rows in select_rows((0, 0.12)):
            labels[rows, SNR_INDEX] = torch.nan
        for rows in select_rows((0.36, 0.41)):
            gain = effects.sample_mute_gain(audio[rows])
            audio[rows] *= gain
            components[rows] *= gain[:, None]
        for rows in select_rows((0.88, 1)):
            coded, own_drr_db[rows] = self._sample_coded_scenes(*audio[rows].shape)
            audio[rows], components[rows], labels[rows] = coded

    def sample_batch(self, batch_size: int, frame_count: int) -> SceneBatch:
        """Return `batch_size` scenes of `frame_count` hops of 16 ms, a multiple of 4."""
        length = frame_count * FRAME_HOP
        event_count = int(self._config.no_speech_fraction * (batch_size - 1) + torch.rand(()))
        batch, own_drr_db = self._mix_scenes(batch_size - event_count, length)
        if self._config.processing:
            self._process_scenes(batch, own_drr_db)
        drr_db = batch.labels[:, DRR_INDEX]
        drr_db.masked_fill_(drr_db > own_drr_db - DRR_MARGIN_DB, torch.nan)
        if event_count:
            events = self._sample_events(event_count, length)
            events.audio[::6] = effects.apply_band_limit(events.audio[::6])
            batch = SceneBatch(*map(torch.cat, zip(batch, events, strict=True)))
        return batch._replace(audio=effects.add_dither(batch.audio))
