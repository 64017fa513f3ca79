"""A trained recognizer and its file, whose format docs/formats.md describes."""

import json
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from roomear.asr.acoustic_model import AcousticModel, NamedArrays
from roomear.asr.decoder import Decoder, SearchGraph
from roomear.asr.features import compute_log_mel
from roomear.asr.gmm import GMMAcousticModel
from roomear.asr.splitting import split_at_pauses
from roomear.asr.systems import System, parse_system
from roomear.audio import (
    SAMPLE_RATE,
    AudioSource,
    FloatArray,
    get_source_name,
    open_audio,
    prefix_audio_errors,
    resample,
)
from roomear.errors import RoomearError, check_format_version
from roomear.inference.c50_bins import fill_missing_c50
from roomear.inference.estimator import Estimator
from roomear.io.filesystem import PathLike, open_binary, wrap_read_errors, write_atomically

RECOGNIZER_FORMAT = 2
METADATA_MEMBER = "recogniser.json"
ESTIMATOR_MEMBER = "estimator.onnx"
GRAPH_MEMBER = "graph.fst"
MODEL_PREFIX = "model/"
MAX_CHUNK_S = 60  # longer audio is split at pauses
MAX_DURATION_S = 4 * 3600

_INVALID_CONTENT_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    KeyError,
    TypeError,
    ValueError,
    RuntimeError,
)


def estimate_c50(estimator: Estimator, samples: FloatArray) -> float:
    """Return the C50 of 16 kHz `samples` in dB, or the default for audio without an estimate."""
    return fill_missing_c50(estimator.estimate(samples, SAMPLE_RATE).c50_db)


def load_acoustic_model(
    system: System, arrays: NamedArrays, format_version: int = RECOGNIZER_FORMAT
) -> AcousticModel:
    """Return the model of `system` from the `arrays` that it stored in `format_version`."""
    if system.kind != "neural":
        return GMMAcousticModel.from_arrays(arrays)
    from roomear.asr.neural.format_v1 import FormatV1Network
    from roomear.asr.neural.network import ConvolutionalNetwork

    return (FormatV1Network if format_version == 1 else ConvolutionalNetwork).from_arrays(arrays)


@dataclass
class Recogniser:
    """A picklable function from audio to words.

    Attributes:
        system: The system's name.
        model: The acoustic model.
        decoder: The decoding graph and its words.
        estimator: Estimates the C50 that `model` takes.
        format_version: The file format whose architecture `model` has.
    """

    system: str
    model: AcousticModel
    decoder: Decoder
    estimator: Estimator
    format_version: int = RECOGNIZER_FORMAT

    def __call__(self, audio: AudioSource, sample_rate: float | None = None) -> str:
        """Transcribe the first channel.

        Args:
            audio: A path, or anything else that `roomear.estimate` accepts.
            sample_rate: The rate of an array, in Hz.

        Returns:
            The words in upper case, separated by spaces.

        Raises:
            RoomearError: The audio cannot be decoded, or is longer than `MAX_DURATION_S`.
        """
        with (
            prefix_audio_errors(get_source_name(audio) or "the audio"),
            open_audio(audio, sample_rate) as reader,
        ):
            samples = reader.read(channel=0, max_duration_s=MAX_DURATION_S)[0]
        chunks = split_at_pauses([resample(samples, reader.sample_rate)], SAMPLE_RATE, MAX_CHUNK_S)
        texts = (self._transcribe_chunk(chunk) for chunk in chunks if chunk.any())
        return " ".join(filter(None, texts))

    def _transcribe_chunk(self, samples: FloatArray) -> str:
        c50_db = estimate_c50(self.estimator, samples)
        scores = self.model.compute_scores(compute_log_mel(samples), c50_db)
        return self.decoder.decode_scores(scores, self.model.acoustic_scale)

    def save(self, path: PathLike) -> None:
        """Write a self-contained file, which includes the estimator, to `path`.

        Raises:
            RoomearError: The file cannot be written.
        """
        metadata = {
            "format": self.format_version,
            "system": self.system,
            "words": self.decoder.words,
        }
        with (
            write_atomically(path) as temporary_path,
            zipfile.ZipFile(temporary_path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            archive.writestr(METADATA_MEMBER, json.dumps(metadata))
            archive.writestr(ESTIMATOR_MEMBER, self.estimator.model.content)
            archive.writestr(GRAPH_MEMBER, self.decoder.graph.to_bytes())
            for name, array in self.model.to_arrays().items():
                with archive.open(f"{MODEL_PREFIX}{name}.npy", "w") as file:
                    np.save(file, array, allow_pickle=False)

    @classmethod
    def load(cls, path: PathLike) -> Recogniser:
        """Read the file at `path`, which any release may have written. This runs none of its code.

        Raises:
            RoomearError: The file is unreadable or damaged, or its format is newer.
        """
        try:
            with (
                wrap_read_errors(path),
                open_binary(path) as file,
                zipfile.ZipFile(file) as archive,
            ):
                metadata = json.loads(archive.read(METADATA_MEMBER))
                format_version = metadata["format"]
                check_format_version(path, "recognizer", format_version, RECOGNIZER_FORMAT)
                arrays = {
                    Path(name).stem: np.load(archive.open(name), allow_pickle=False)
                    for name in archive.namelist()
                    if name.startswith(MODEL_PREFIX)
                }
                system, _ = parse_system(str(metadata["system"]))
                return cls(
                    system.name,
                    load_acoustic_model(system, arrays, format_version),
                    Decoder(SearchGraph.from_bytes(archive.read(GRAPH_MEMBER)), metadata["words"]),
                    Estimator(archive.read(ESTIMATOR_MEMBER)),
                    format_version,
                )
        except RoomearError:
            raise
        except _INVALID_CONTENT_ERRORS as error:
            raise RoomearError(f"{path} is damaged, or is not a roomear recognizer") from error
