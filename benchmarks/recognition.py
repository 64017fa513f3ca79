"""Measure the word errors that dereverberation saves a pretrained recognizer.

    uv run --extra pretrained benchmarks/recognition.py openai/whisper-tiny CORPUS \
        --rirs RIRS --noise NOISE --condition reverberant --treatments wpe fixed roomear

CORPUS is clean speech with transcripts and speakers. docs/dereverb.md describes the method.
"""

import argparse
import hashlib
import shelve
from collections.abc import Iterator, MutableMapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched

import numpy as np
import torch
from nara_wpe.utils import istft, stft
from nara_wpe.wpe import wpe_v8
from scipy.signal import fftconvolve
from transformers import WhisperTokenizer

from roomear.asr.pretrained.recognizer import MAX_CHUNK_S, PretrainedRecognizer
from roomear.asr.scoring import compute_gain, count_word_errors
from roomear.asr.splitting import split_at_pauses
from roomear.audio import SAMPLE_RATE, FloatArray
from roomear.dereverberation.presets import MASK_EXPONENTS
from roomear.dereverberation.stream import dereverberate
from roomear.dereverberation.treatment import MAX_TAP_COUNT, Treatment, apply_treatment
from roomear.manifests.discovery import list_segments
from roomear.simulation.labels import compute_rir_labels
from roomear.simulation.sources import load_noises, load_rirs, load_segment_audio

SNR_DB = 20
PEAK = 0.5
TREATMENT_NAMES = ("wpe", "fixed", "roomear")
WPE_SETTINGS = {"whisper": (512, 50), "wav2vec2": (1024, 30)}  # FFT size and taps, by preset
C50_RANGES_DB = {"reverberant": (-np.inf, 10), "moderate": (10, 20), "clear": (20, np.inf)}


@dataclass(frozen=True)
class Passage:
    """Consecutive utterances of one speaker that fit one Whisper input, and their transcript."""

    utterances: list[FloatArray]
    text: str


def apply_nara_wpe(waveform: FloatArray, n_fft: int, tap_count: int) -> FloatArray:
    """Apply three iterations of nara_wpe, with a hop of a quarter window and a delay of 2."""
    spectrogram = wpe_v8(stft(waveform, n_fft, n_fft // 4).T[:, None], tap_count, delay=2)
    return istft(spectrogram[:, 0].T, n_fft, n_fft // 4)[: len(waveform)].astype(np.float32)


def apply_named_treatment(name: str, preset: str, waveform: FloatArray) -> FloatArray:
    """Apply one of TREATMENT_NAMES. "fixed" is roomear's front end without the estimate."""
    if name == "wpe":
        return apply_nara_wpe(waveform, *WPE_SETTINGS[preset])
    if name == "fixed":
        treatment = Treatment(MAX_TAP_COUNT, strength=1)
        return apply_treatment(waveform, SAMPLE_RATE, treatment, MASK_EXPONENTS[preset])
    return dereverberate(waveform, SAMPLE_RATE, preset=preset)


def load_passages(corpus: str) -> list[Passage]:
    """Group all utterances of `corpus`, each into its speaker's first passage that it fits."""
    groups: dict[str, list[list[tuple[FloatArray, str]]]] = {}
    for segment in list_segments([corpus], ["speaker", "text"]):
        waveform = load_segment_audio(segment)
        free_length = MAX_CHUNK_S * SAMPLE_RATE - len(waveform)
        passages = groups.setdefault(segment.values["speaker"], [])
        passage = next((p for p in passages if sum(len(x) for x, _ in p) <= free_length), [])
        if not passage:
            passages.append(passage)
        passage.append((waveform, segment.values["text"]))
    return [
        Passage([waveform for waveform, _ in passage], " ".join(text for _, text in passage))
        for passages in groups.values()
        for passage in passages
    ]


def render_passages(
    passages: Sequence[Passage], rirs: Sequence[FloatArray], noises: Sequence[FloatArray]
) -> Iterator[Passage]:
    """Put each passage in the next of the shuffled `rirs`, with a random noise at SNR_DB."""
    rng = np.random.default_rng(0)
    order = np.resize(rng.permutation(len(rirs)), len(passages))
    for passage, index in zip(passages, order, strict=True):
        noise, mixtures = noises[rng.integers(len(noises))], []
        for waveform in passage.utterances:
            speech = fftconvolve(waveform, rirs[index])[: len(waveform)]
            background = np.resize(np.roll(noise, rng.integers(len(noise))), len(waveform))
            mixture = speech + background * speech.std() * 10 ** (-SNR_DB / 20)
            mixtures.append((mixture * PEAK / np.abs(mixture).max()).astype(np.float32))
        yield Passage(mixtures, passage.text)


class Scorer:
    """Counts a model's word errors. Hypotheses are cached by the hash of the audio."""

    def __init__(self, model: str, cache: MutableMapping[str, str], use_int8: bool) -> None:
        self._is_whisper = "whisper" in model
        self._recognizer = PretrainedRecognizer(model, "en" if self._is_whisper else None)
        self.preset = self._recognizer.preset
        if use_int8:
            settings = {torch.nn.Linear: torch.ao.quantization.per_channel_dynamic_qconfig}
            network = self._recognizer.pipeline.model
            torch.ao.quantization.quantize_dynamic(network, settings, inplace=True)
        self._normalize = WhisperTokenizer.from_pretrained("openai/whisper-tiny").normalize
        self._cache, self._key_prefix = cache, f"{model} {use_int8}"

    def split_words(self, text: str) -> list[str]:
        """Return the words of `text` after Whisper's English normalization."""
        return self._normalize(text).split()

    def _get_key(self, chunk: FloatArray) -> str:
        return f"{self._key_prefix} {hashlib.sha256(chunk.tobytes()).hexdigest()}"

    def count_errors(self, passages: Sequence[Passage]) -> np.ndarray:
        """Return the errors in each passage, at most its word count: Whisper can loop."""
        chunk_lists = [
            list(split_at_pauses(passage.utterances, SAMPLE_RATE, MAX_CHUNK_S))
            if self._is_whisper
            else passage.utterances
            for passage in passages
        ]
        missing = [
            c for chunks in chunk_lists for c in chunks if self._get_key(c) not in self._cache
        ]
        for batch in batched(missing, self._recognizer.batch_size, strict=False):
            texts = self._recognizer.transcribe_chunks(batch)
            self._cache.update(zip(map(self._get_key, batch), texts, strict=True))
        errors = []
        for passage, chunks in zip(passages, chunk_lists, strict=True):
            reference = self.split_words(passage.text)
            hypothesis = self.split_words(" ".join(self._cache[self._get_key(c)] for c in chunks))
            errors.append(min(len(reference), count_word_errors(reference, hypothesis)))
        return np.array(errors)


def print_scores(scorer: Scorer, passages: Sequence[Passage], treatments: Sequence[str]) -> None:
    """Print the WER without treatment, and each treatment's WER and saved errors."""
    word_count = sum(len(scorer.split_words(passage.text)) for passage in passages)
    utterances = [waveform for passage in passages for waveform in passage.utterances]
    print(f"{len(passages)} passages, {len(utterances)} utterances, {word_count} words")
    baseline = scorer.count_errors(passages)
    print(f"none: WER {100 * baseline.sum() / word_count:.1f}%", flush=True)
    for name in treatments:
        treat = partial(apply_named_treatment, name, scorer.preset)
        treated = [Passage(list(map(treat, p.utterances)), p.text) for p in passages]
        outputs = (waveform for passage in treated for waveform in passage.utterances)
        errors = scorer.count_errors(treated)
        gain = compute_gain(baseline, errors)
        print(
            f"{name}: WER {100 * errors.sum() / word_count:.1f}%, errors saved "
            f"{gain.percent:.0f}% ({gain.low:.0f} to {gain.high:.0f}), "
            f"{sum(map(np.array_equal, utterances, outputs, strict=True))} utterances unchanged",
            flush=True,
        )


def main() -> None:
    """Parse the arguments, render the condition and print its scores."""
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model")
    parser.add_argument("corpus")
    parser.add_argument("--rirs", nargs="+", required=True)
    parser.add_argument("--noise", nargs="+", required=True)
    parser.add_argument("--condition", choices=[*C50_RANGES_DB, "clean"], default="reverberant")
    parser.add_argument("--treatments", nargs="*", choices=TREATMENT_NAMES, default=["roomear"])
    parser.add_argument("--stride", type=int, default=1, help="score every Nth passage")
    parser.add_argument("--int8", action="store_true", help="quantize the linear layers")
    parser.add_argument("--cache", default="hypotheses.db")
    arguments = parser.parse_args()
    passages = load_passages(arguments.corpus)
    if arguments.condition != "clean":
        low_db, high_db = C50_RANGES_DB[arguments.condition]
        rirs = [rir.h for rir in load_rirs(arguments.rirs)]
        rirs = [rir for rir in rirs if low_db <= compute_rir_labels(rir)[0] < high_db]
        print(f"{len(rirs)} impulse responses")
        passages = list(render_passages(passages, rirs, [*load_noises(arguments.noise).values()]))
    with shelve.open(arguments.cache) as cache:
        scorer = Scorer(arguments.model, cache, arguments.int8)
        print_scores(scorer, passages[:: arguments.stride], arguments.treatments)


if __name__ == "__main__":
    main()
