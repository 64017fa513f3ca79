"""Make the example recordings, and the spoken words that the tests use.

    uv run --with piper-tts --with huggingface-hub recipes/make_examples.py

The voice is Piper's en_US-ljspeech-medium, which is in the public domain. The rooms are synthetic,
so their true parameters are known. docs/credits.md credits the voice.
"""

from pathlib import Path

import numpy as np
import soundfile
from huggingface_hub import hf_hub_download
from piper_tts import PiperVoice

from roomear.audio import SAMPLE_RATE, FloatArray, resample
from roomear.io.tables import write_table
from roomear.simulation.mixing import generate_noise, label_rirs, mix_scene

ROOT = Path(__file__).parent.parent
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SENTENCES = (
    "Every room leaves its mark on the voices inside it.",
    "A tiled kitchen rings, while a bedroom full of books keeps quiet.",
    "Stop talking for a moment, and listen to what the walls send back.",
    "The first echoes help a listener; the late ones only blur the speech.",
    "Please put the microphone a little closer, then try it again.",
    "That sounds much better, thank you.",
)
WORDS = ("yes", "no", "stop", "seven", "open", "music")
ROOMS = {"office": (16, 0.45, 30), "hall": (3, 1.3, 20)}  # approximate C50 and T60, and SNR


def write_flac(path: Path, audio: FloatArray) -> None:
    """Write 16-bit FLAC."""
    soundfile.write(path, 0.7 * audio / np.abs(audio).max(), SAMPLE_RATE, "PCM_16")


def main() -> None:
    """Write examples/ and tests/data/words/."""
    model, config = (
        hf_hub_download("rhasspy/piper-voices", VOICE + suffix) for suffix in ("", ".json")
    )
    voice = PiperVoice.load(model, config)

    def synthesize_speech(text: str) -> FloatArray:
        audio = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(text)])
        return resample(audio, voice.config.sample_rate)

    for word in WORDS:
        write_flac(ROOT / f"tests/data/words/{word}.flac", synthesize_speech(f"{word}."))
    dry = np.concatenate([np.pad(synthesize_speech(text), (2400, 0)) for text in SENTENCES])[
        : 20 * SAMPLE_RATE
    ]
    write_flac(ROOT / "examples/voice.flac", dry)
    rooms = label_rirs([], 300, [2027])
    rng = np.random.default_rng(0)
    rows = []
    for name, (c50, t60, snr) in ROOMS.items():
        room = min(rooms, key=lambda r: abs(r.c50_db - c50) + 10 * abs(r.truth["t60_s"] - t60))
        noise = generate_noise(rng, "recorded", len(dry), [])
        write_flac(ROOT / f"examples/{name}.flac", mix_scene(dry, room.h, noise, snr))
        rows.append({"file": f"{name}.flac", "room": name, **room.truth, "snr_db": snr})
    write_table(ROOT / "examples/truth.csv", rows, {name: type(x) for name, x in rows[0].items()})


if __name__ == "__main__":
    main()
