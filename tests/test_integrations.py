import math

import pytest
from helpers import RATE, load_example, write_audio

import roomear
from roomear.integrations import annotate_cuts, dataspeech_columns

CLIP = load_example()[: 3 * RATE]
EXPECTED = roomear.estimate(CLIP, RATE)
COLUMNS = {"snr": EXPECTED.snr_db, "c50": EXPECTED.c50_db, "speech_duration": EXPECTED.speech_s}
AUDIO = {"array": CLIP, "sampling_rate": RATE}


def test_dataspeech_columns_take_audio_column_name():
    assert dataspeech_columns({"wav": AUDIO}, audio_column_name="wav") == COLUMNS
    assert dataspeech_columns({"wav": AUDIO}, audio_column="wav") == COLUMNS
    with pytest.raises(roomear.RoomearError, match=r"no audio column 'audio'.*wav"):
        dataspeech_columns({"wav": AUDIO})


def test_dataspeech_columns_of_batch_with_missing_audio():
    result = dataspeech_columns({"audio": [None, AUDIO]})
    assert {name: values[1] for name, values in result.items()} == COLUMNS
    assert math.isnan(result["c50"][0])
    assert result["speech_duration"][0] == 0


@pytest.mark.slow
def test_annotate_cuts_copies_plain_and_mixed_cuts(tmp_path):
    import lhotse

    cut = lhotse.Recording.from_file(write_audio(tmp_path / "a.wav", CLIP)).to_cut()
    plain, padded = annotate_cuts([cut, cut.pad(5)])
    assert (plain.c50_db, plain.roomear_status) == (EXPECTED.c50_db, "ok")
    assert padded.c50_db == pytest.approx(EXPECTED.c50_db, abs=0.1)
    assert cut.custom is None
