"""The stages that all systems share.

Each takes its inputs as arguments, stores its result in `cache`, and runs in `jobs` processes.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from roomear.asr.acoustic_model import AcousticModel, NamedArrays
from roomear.asr.alignment import Alignment, train_alignment
from roomear.asr.augmentation import AugmentedDataset
from roomear.asr.datasets import Language
from roomear.asr.decoder import Decoder, SearchGraph
from roomear.asr.features import compute_log_mel, compute_mfcc
from roomear.asr.graphs import build_decoding_graph
from roomear.asr.recogniser import estimate_c50
from roomear.asr.stage_cache import StageCache
from roomear.audio import FloatArray
from roomear.inference.estimator import Estimator
from roomear.parallel import map_in_processes


def _pack_sequences(sequences: Sequence[np.ndarray]) -> NamedArrays:
    return {"frames": np.concatenate(sequences), "lengths": np.array(list(map(len, sequences)))}


def _unpack_sequences(arrays: NamedArrays) -> list[np.ndarray]:
    return np.split(arrays["frames"], arrays["lengths"].cumsum()[:-1])


def _compute_half_precision_log_mel(samples: FloatArray) -> np.ndarray:
    return compute_log_mel(samples).astype(np.float16)


def extract_log_mels(dataset: AugmentedDataset, cache: StageCache, jobs: int) -> list[np.ndarray]:
    """Return the log mel features of each clip, as float16 of shape (frames, 40)."""
    arrays = cache.load_or_compute(
        f"features of {dataset.name}",
        [dataset.content_hash],
        lambda: _pack_sequences(dataset.map_clips(_compute_half_precision_log_mel, jobs)),
    )
    return _unpack_sequences(arrays)


def estimate_dataset_c50(
    dataset: AugmentedDataset, estimator: Estimator | None, cache: StageCache, jobs: int
) -> np.ndarray:
    """Return each clip's C50 in dB by `estimator`, or if that is None, the true one."""
    if estimator is None:
        return dataset.true_c50_db
    return cache.load_or_compute(
        f"estimates of {dataset.name}",
        [dataset.content_hash, estimator.model.digest],
        lambda: {"c50_db": np.array(dataset.map_clips(partial(estimate_c50, estimator), jobs))},
    )["c50_db"]


def align_dataset(
    clean: AugmentedDataset, language: Language, cache: StageCache, jobs: int
) -> Alignment:
    """Tie states on the `clean` speech and align it. The alignment holds for every rendering."""

    def compute() -> NamedArrays:
        transcripts = [language.vocabulary.encode_words(item.words) for item in clean.utterances]
        features = list(map(compute_mfcc, extract_log_mels(clean, cache, jobs)))
        tying, states = train_alignment(language.vocabulary, transcripts, features, jobs)
        return {"tying": tying} | _pack_sequences(states)

    arrays = cache.load_or_compute(
        "alignment", [clean.content_hash, language.content_hash], compute
    )
    return Alignment(arrays["tying"], _unpack_sequences(arrays))


def build_decoder(language: Language, tying: np.ndarray, cache: StageCache) -> Decoder:
    """Return the decoder of `language` over the tied states of `tying`."""

    def compute() -> NamedArrays:
        graph = build_decoding_graph(language.vocabulary, language.ngrams, tying)
        return {"graph": np.frombuffer(graph.to_bytes(), np.uint8)}

    arrays = cache.load_or_compute("graph", [language.content_hash, tying], compute)
    return Decoder(SearchGraph.from_bytes(arrays["graph"].tobytes()), language.vocabulary.words)


def _decode_clip(
    model: AcousticModel, decoder: Decoder, scales: Sequence[float], clip: tuple[np.ndarray, float]
) -> list[str]:
    scores = model.compute_scores(*clip)
    return [decoder.decode_scores(scores, scale) for scale in scales]


def decode_clips(
    model: AcousticModel,
    decoder: Decoder,
    log_mels: Sequence[np.ndarray],
    c50_db: np.ndarray,
    scales: Sequence[float],
    jobs: int,
) -> list[list[str]]:
    """Return the hypothesis of each clip at each of the acoustic `scales`. This is not cached."""
    clips = list(zip(log_mels, c50_db.tolist(), strict=True))
    return list(map_in_processes(partial(_decode_clip, model, decoder, scales), clips, jobs))
