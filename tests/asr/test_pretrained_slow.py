import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from helpers import RATE, load_example, run_cli, write_audio

from roomear.asr.pretrained.recognizer import PretrainedRecognizer
from roomear.asr.transcription import TranscriptionConfig, transcribe_corpus
from roomear.dereverberation.stream import dereverberate

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    """A tiny wav2vec2 with random weights."""
    directory = tmp_path_factory.mktemp("model")
    tokens = ["<pad>", "<s>", "</s>", "<unk>", "|", *"ABCDEFGH"]
    (directory / "vocab.json").write_text(json.dumps({t: i for i, t in enumerate(tokens)}))
    transformers.Wav2Vec2CTCTokenizer(str(directory / "vocab.json")).save_pretrained(directory)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(directory)
    config = transformers.Wav2Vec2Config(
        vocab_size=len(tokens),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=16,
        conv_dim=[8] * 7,
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        transformers.Wav2Vec2ForCTC(config).save_pretrained(directory)
    return directory


def transcribe_files(model, *inputs, **options):
    config = TranscriptionConfig(model=model, inputs=inputs, **options)
    return [transcript.text for transcript in transcribe_corpus(config)]


def copy_model(source, target, **config_values):
    config_path = shutil.copytree(source, target) / "config.json"
    config_path.write_text(json.dumps(json.loads(config_path.read_text()) | config_values))
    return target


def test_front_end_is_on_by_default(model_directory, tmp_path):
    hall = load_example("hall")[: 4 * RATE]
    path = write_audio(tmp_path / "hall.wav", hall, subtype="FLOAT")
    treated, untreated = PretrainedRecognizer(model_directory).transcribe_chunks(
        [dereverberate(hall, RATE, preset="wav2vec2"), hall.copy()]
    )
    assert treated != untreated
    assert run_cli("asr", "transcribe", model_directory, path).stdout == f"{path} {treated}\n"
    result = run_cli("asr", "transcribe", model_directory, path, "--no-dereverb")
    assert result.stdout == f"{path} {untreated}\n"


def test_long_file_is_resampled_and_decoded_whole(model_directory, tmp_path, monkeypatch):
    def describe_lengths(self, chunks):
        return [str(len(chunk)) for chunk in chunks]

    monkeypatch.setattr(PretrainedRecognizer, "transcribe_chunks", describe_lengths)
    audio = np.random.default_rng(0).uniform(-0.5, 0.5, (100 * 8000, 2))
    long_path = write_audio(tmp_path / "long.wav", audio, 8000)
    short_path = write_audio(tmp_path / "short.wav", audio[:8000], 8000)
    long_text, short_text = transcribe_files(model_directory, long_path, short_path, dereverb=False)
    lengths = [int(word) for word in long_text.split()]
    assert (sum(lengths), short_text) == (100 * RATE, str(RATE))
    assert max(lengths) <= 30 * RATE


def test_unreadable_file_fails_alone(model_directory, kaldi, clips):
    (clips / "hall.wav").write_bytes(b"not audio")
    write_audio(clips / "office.wav", np.zeros(RATE))
    result = run_cli("asr", "transcribe", model_directory, kaldi, status=1)
    assert "hall.wav: " in result.stderr
    silent, spoken = result.stdout.splitlines()
    assert silent == "bob-1"
    assert spoken.startswith("bob-2 ")


@pytest.mark.parametrize("name", ["pytorch_model.bin", "adapter_model.bin"])
def test_pickled_weights_are_refused(model_directory, clips, tmp_path, name):
    override = {"transformers_weights": name} if name == "adapter_model.bin" else {}
    model = copy_model(model_directory, tmp_path / "pickled", **override)
    torch.save(
        transformers.Wav2Vec2ForCTC.from_pretrained(model_directory).state_dict(), model / name
    )
    (model / "model.safetensors").unlink()
    assert "safetensors" in run_cli("asr", "transcribe", model, clips, status=2).stderr


def test_custom_code_is_not_run(model_directory, clips, tmp_path):
    auto_map = {"AutoConfig": "custom.Config"}
    model = copy_model(model_directory, tmp_path / "custom", model_type="custom", auto_map=auto_map)
    (model / "custom.py").write_text(f"open({str(tmp_path / 'marker')!r}, 'w').close()")
    assert "custom code" in run_cli("asr", "transcribe", model, clips, status=2).stderr
    assert not (tmp_path / "marker").exists()


def test_language_is_refused_for_a_monolingual_model(model_directory, clips):
    result = run_cli("asr", "transcribe", model_directory, clips, "--language", "de", status=2)
    assert "no choice of language" in result.stderr


def test_whisper_tiny_transcribes_dereverberated_speech(tmp_path):
    path = write_audio(tmp_path / "hall.wav", load_example("hall")[: 8 * RATE])
    (text,) = transcribe_files("openai/whisper-tiny", path, language="en")
    assert sum(word in text.lower() for word in ("leaves", "mark", "voices", "inside")) >= 3
