"""Loading and running a Hugging Face speech recognizer."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers

from roomear.audio import FloatArray
from roomear.errors import RoomearError, format_error
from roomear.io.filesystem import PathLike

MAX_CHUNK_S = 30.0  # Whisper's input length
MIN_CHUNK_S = 0.1  # shorter audio holds no word, and can be shorter than a model's first kernel
WHISPER_BATCH_SIZE = 8
WHISPER_PROMPT_LENGTH = 4
MAX_TOKENS_PER_SECOND = 15  # ends a decoding loop; above the rate of fast speech


def _load_pipeline(model: str) -> Any:
    # Otherwise, transformers asks a web service to convert a checkpoint that has no safetensors.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
    config = transformers.AutoConfig.from_pretrained(
        model,
        trust_remote_code=False,
        attn_implementation=None,  # config.json can name an attention kernel to download
    )
    weights = getattr(config, "transformers_weights", None)  # this overrides use_safetensors
    if weights and ".safetensors" not in weights:
        raise ValueError(f"config.json names the weights {weights}, which are not safetensors")
    return transformers.pipeline(
        "automatic-speech-recognition",
        model,
        config=config,
        trust_remote_code=False,
        dtype="auto" if torch.accelerator.is_available() else torch.float32,
        model_kwargs={"use_safetensors": True},
    )


class PretrainedRecognizer:
    """A model of transformers' speech recognition pipeline, with greedy decoding.

    Only safetensors weights are loaded, and no code that comes with the model is run.

    Args:
        model: A name on the Hugging Face Hub, or a local directory.
        language: The language for a multilingual Whisper; by default, detected in each chunk.

    Attributes:
        sample_rate: The rate in Hz that `transcribe_chunks` takes.
        batch_size: The number of chunks that it decodes at once.
        preset: The dereverberation preset that suits the model.
        pipeline: The transformers pipeline.

    Raises:
        RoomearError: If `model` cannot be loaded, or does not support `language`.
    """

    def __init__(self, model: PathLike, language: str | None = None) -> None:
        try:
            self.pipeline = _load_pipeline(os.fspath(model))
        except Exception as error:  # the Hub client, safetensors and transformers share no base
            # The pipeline's message holds a traceback for each class that it tried.
            lines = format_error(error).strip().splitlines()
            cause = lines[-1] if "Traceback (most recent call last):" in lines else lines[0]
            raise RoomearError(f"{model}: cannot load a speech recognizer: {cause}") from error
        self.sample_rate: int = self.pipeline.feature_extractor.sampling_rate
        self._is_whisper = self.pipeline.model.config.model_type == "whisper"
        # Whisper pads every input alike. Padding would change the output of other models.
        self.batch_size = WHISPER_BATCH_SIZE if self._is_whisper else 1
        self.preset = "wav2vec2" if self.pipeline.type.startswith("ctc") else "whisper"
        self._options: dict[str, Any] = {"num_beams": 1}
        generation_config = getattr(self.pipeline.model, "generation_config", None)
        if language_tokens := getattr(generation_config, "lang_to_id", None):
            if language and f"<|{language.lower()}|>" not in language_tokens:
                codes = ", ".join(sorted(token.strip("<|>") for token in language_tokens))
                raise RoomearError(f"{model} has no language {language!r}; it has {codes}")
            self._options |= {"task": "transcribe", "language": language and language.lower()}
        elif language:
            raise RoomearError(f"{model} has no choice of language; got language={language!r}")

    def transcribe_chunks(self, chunks: Sequence[FloatArray]) -> list[str]:
        """Return the text of each chunk, shape (samples,), of up to MAX_CHUNK_S at `sample_rate`.

        A chunk of digital silence, in which Whisper would invent words, gives "".
        """
        audible = {
            index: chunk
            for index, chunk in enumerate(chunks)
            if len(chunk) >= MIN_CHUNK_S * self.sample_rate and np.ptp(chunk) > 0
        }
        texts = [""] * len(chunks)
        if not audible:
            return texts
        options = self._options.copy()
        if self._is_whisper:
            duration_s = max(map(len, audible.values())) / self.sample_rate
            options["max_new_tokens"] = min(
                round(MAX_TOKENS_PER_SECOND * (duration_s + 1)),
                self.pipeline.model.config.max_target_positions - WHISPER_PROMPT_LENGTH,
            )
        results = self.pipeline(
            list(audible.values()), batch_size=self.batch_size, generate_kwargs=options
        )
        for index, result in zip(audible, results, strict=True):
            texts[index] = " ".join(result["text"].split())
        return texts
