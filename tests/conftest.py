import os

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from helpers import RATE, generate_decay, load_example, write_audio, write_lines


@pytest.fixture
def clips(tmp_path):
    """A directory with six seconds each of the hall, the office and the dry voice."""
    for name in ("hall", "office", "voice"):
        write_audio(tmp_path / f"clips/{name}.wav", load_example(name)[: 6 * RATE])
    return tmp_path / "clips"


@pytest.fixture
def kaldi(clips):
    """A Kaldi directory of `clips`, in which ann speaks in the hall and bob elsewhere."""
    directory, names = clips.parent / "data", {"ann-1": "hall", "bob-1": "office", "bob-2": "voice"}
    write_lines(
        directory / "wav.scp", (f"{key} ../clips/{name}.wav" for key, name in names.items())
    )
    write_lines(directory / "text", (f"{key} said in  the {name}" for key, name in names.items()))
    write_lines(directory / "utt2spk", (f"{key} {key[:3]}" for key in names))
    return directory


@pytest.fixture(scope="session")
def responses(tmp_path_factory):
    """Rooms of about 4, 9, 13, 18 and 27 dB C50, at 48 kHz."""
    directory = tmp_path_factory.mktemp("responses")
    for seed, t60 in enumerate((0.55, 0.32, 0.23, 0.165, 0.11)):
        write_audio(
            directory / f"t{t60}.wav",
            generate_decay(t60, 48_000, seed=seed) / 2,
            48_000,
            subtype="FLOAT",
        )
    return directory
