import io
import os
import pickle
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import soxr
from helpers import EXAMPLES, RATE, load_example, read_csv_rows, write_audio

import roomear
from roomear.inference.analysis import STEP_S
from roomear.inference.estimator import get_default_estimator
from roomear.inference.pipeline import AudioRequest
from roomear.inference.windows import Span
from roomear.model_file import GAMPER_MODELS

ESTIMATOR = get_default_estimator()
CLIP = load_example()[: 4 * RATE]
EXPECTED = roomear.estimate(CLIP, RATE)
PCM16 = (CLIP * 32768).astype(np.int16)


def test_examples_are_near_their_true_values():
    for target in read_csv_rows(EXAMPLES / "truth.csv"):
        row = roomear.estimate(EXAMPLES / target["file"])
        assert row.c50_db == pytest.approx(float(target["c50_db"]), abs=2)
        assert row.t60_s == pytest.approx(float(target["t60_s"]), rel=0.25)
        assert row.drr_db == pytest.approx(float(target["drr_db"]), abs=4)
        assert row.snr_db == pytest.approx(float(target["snr_db"]), abs=7)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["default", "mel128"])
def test_pickled_estimator_gives_same_rows_across_threads(model):
    estimator = pickle.loads(pickle.dumps(roomear.Estimator(model)))
    clips = [load_example(room)[: k * RATE] for k in (1, 3) for room in ("hall", "office")] * 2
    expected = [estimator.estimate(clip, RATE) for clip in clips]
    assert estimator.estimate_many(clips, RATE, jobs=4) == expected


def test_batch_shares_model_calls_and_isolates_failures(monkeypatch):
    clips = [load_example(room)[RATE : 3 * RATE] for room in ("hall", "office")]
    expected = [ESTIMATOR.estimate(clip, RATE).c50_db for clip in clips]
    session, calls = ESTIMATOR.model.session, []
    run_session = session.run
    monkeypatch.setattr(session, "run", lambda *args: calls.append(args) or run_session(*args))
    sources = [clips[0], b"not audio", *clips[1:]]
    results = ESTIMATOR.estimate_batch(AudioRequest(audio, [Span()], RATE) for audio in sources)
    rows = [result[0][0] for result in results]
    assert rows.pop(1).status == "error"
    assert [row.c50_db for row in rows] == pytest.approx(expected, abs=0.02)
    assert len(calls) == 1


@pytest.mark.parametrize(
    "samples",
    [
        CLIP.astype(float),
        CLIP[None, None],
        CLIP[:, None],
        PCM16,
        PCM16.astype(np.int32),
        PCM16.astype(np.int32) << 8,
        PCM16.astype(np.int32) << 16,
        PCM16.astype(np.int64),
        PCM16.astype(np.int64) << 48,
        (PCM16.astype(np.int32) + 32768).astype(np.uint16),
        (PCM16.astype(np.int32) + 32768).astype(np.uint64),
        PCM16.tolist(),
    ],
    ids=lambda samples: str(np.asarray(samples).dtype),
)
def test_array_type_and_shape_do_not_change_row(samples):
    assert roomear.estimate(samples, RATE) == EXPECTED


def test_channels_are_shorter_axis():
    stereo = np.stack([load_example("hall")[: len(CLIP)], CLIP])
    for samples in (stereo, stereo.T):
        assert roomear.estimate(samples, RATE, channel=1).c50_db == EXPECTED.c50_db
    assert "no channel 2" in roomear.estimate(stereo, RATE, channel=2).message


def test_default_channel_is_first_with_speech(tmp_path):
    path = write_audio(tmp_path / "a.wav", np.c_[0 * CLIP, 0 * CLIP, CLIP, CLIP])
    row = roomear.estimate(path)
    assert (row.file, row.channel, row.c50_db) == (str(path), 2, EXPECTED.c50_db)
    assert roomear.estimate(path, channel=0).status == "no_speech"
    assert roomear.estimate(np.zeros((2, RATE)), RATE).channel == 0


@pytest.mark.parametrize("name", ["a.flac", "a.aiff"])
def test_open_files_are_read_whole_and_keep_their_offset(tmp_path, name):
    content = (path := write_audio(tmp_path / name, CLIP)).read_bytes()
    with path.open("rb") as buffered, path.open("rb", buffering=0) as unbuffered:
        for file in (buffered, unbuffered, io.BytesIO(content)):
            file.read(100)
            assert roomear.estimate(file).c50_db == EXPECTED.c50_db
            assert file.read() == content[100:]


def test_pipe_is_read(tmp_path):
    content = write_audio(tmp_path / "a.flac", np.c_[0 * CLIP, CLIP][:RATE]).read_bytes()
    read_end, write_end = os.pipe()
    with open(write_end, "wb") as pipe:
        pipe.write(content)
    with open(read_end, "rb") as pipe:
        assert roomear.estimate(pipe).channel == 1


def test_hugging_face_audio_values(tmp_path):
    path = write_audio(tmp_path / "a.wav", CLIP)
    decoded = SimpleNamespace(data=CLIP[None], sample_rate=RATE)
    for value in (
        {"array": CLIP, "sampling_rate": RATE, "path": None},
        {"bytes": path.read_bytes(), "path": "missing.wav"},
        {"bytes": None, "path": str(path)},
        SimpleNamespace(get_all_samples=lambda: decoded),
    ):
        assert roomear.estimate(value).c50_db == EXPECTED.c50_db


@pytest.mark.slow
def test_torch_tensors_of_any_type():
    import torch

    tensor = torch.tensor(CLIP, requires_grad=True)
    assert roomear.estimate(tensor[None], RATE) == EXPECTED
    assert roomear.estimate(torch.tensor(PCM16), RATE) == EXPECTED
    assert roomear.estimate(tensor.bfloat16(), RATE).c50_db == pytest.approx(EXPECTED.c50_db, abs=1)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ([CLIP], {}, "sample_rate"),
        ([["a.wav", "b.wav"]], {}, "estimate_many"),
        ([[CLIP, CLIP[:RATE]], RATE], {}, "estimate_many"),
        ([np.zeros((2, 2, RATE)), RATE], {}, "one or two axes"),
        ([io.StringIO()], {}, "binary mode"),
        ([{"text": "a"}], {}, "array, bytes or path"),
        ([CLIP, RATE], {"start_s": 2, "end_s": 1}, "start_s=2, end_s=1"),
        ([CLIP, RATE], {"start_s": -1}, "start_s=-1"),
    ],
)
def test_invalid_argument_raises(arguments, options, message):
    with pytest.raises(roomear.RoomearError, match=message):
        roomear.estimate(*arguments, **options)


def test_span_equals_slice():
    row = roomear.estimate(EXAMPLES / "office.flac", start_s=10, end_s=14)
    expected = roomear.estimate(load_example()[10 * RATE : 14 * RATE], RATE)
    assert (row.start_s, row.end_s, row.c50_db) == (10, 14, expected.c50_db)
    assert np.array(row.segments) == pytest.approx(np.add(expected.segments, 10))


def test_short_audio_is_too_short():
    assert roomear.estimate(CLIP[RATE // 2 : RATE - 1], RATE).status == "too_short"
    assert roomear.estimate(CLIP[:0], RATE).status == "too_short"


def test_step_evidence_sums_to_estimate_at_source_times():
    samples = np.r_[np.zeros(3 * RATE), CLIP]
    (analysis,) = ESTIMATOR.analyze(samples, RATE)
    step_count = len(analysis.step_times_s)
    assert analysis.step_times_s == pytest.approx(3 + STEP_S * np.arange(step_count), abs=1e-3)
    assert analysis.fractions.shape == (2 * step_count, 3, 16)
    assert analysis.power.shape == (4 * step_count, 257)
    whole, part = ESTIMATOR.estimate_sums([analysis.evidence.sum(0), analysis.evidence[:12].sum(0)])
    assert whole.c50_db == pytest.approx(roomear.estimate(samples, RATE).c50_db, abs=0.02)
    assert part.c50_high_db - part.c50_low_db > whole.c50_high_db - whole.c50_low_db


@pytest.mark.slow
@pytest.mark.parametrize("model", [*GAMPER_MODELS, "nira"])
def test_format_1_models_give_c50_alone(model):
    estimator = roomear.Estimator(model)
    hall, office = (
        estimator.estimate(load_example(room)[: 5 * RATE], RATE) for room in ("hall", "office")
    )
    assert hall.c50_db < estimator.pool([hall, office]).c50_db < office.c50_db
    assert (hall.t60_s, hall.c50_low_db, hall.c50_500_db, hall.sti) == (None,) * 4
    assert hall.model.startswith(f"{model}@")
    noise = np.random.default_rng(0).normal(size=RATE)
    assert estimator.estimate(noise, RATE).status == "no_speech"
    assert estimator.estimate(np.pad(CLIP[RATE // 2 :][:5000], RATE), RATE).status == "ok"


@pytest.mark.slow
def test_memory_does_not_grow_with_duration():
    def measure_peak_bytes(repeat_count):
        samples = np.tile(soxr.resample(load_example(), RATE, 8000), repeat_count)
        tracemalloc.start()
        assert roomear.estimate(samples, 8000).end_s == 20 * repeat_count
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_bytes(30) < measure_peak_bytes(12) + 3e6
