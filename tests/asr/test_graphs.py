"""The lexicon, the language model, the graphs and forced alignment."""

import pickle

import numpy as np
import pytest
from helpers import write_lines

from roomear import RoomearError
from roomear.asr.alignment import train_alignment
from roomear.asr.decoder import Decoder
from roomear.asr.graphs import build_decoding_graph
from roomear.asr.language_model import fit_kneser_ney, format_arpa, read_arpa
from roomear.asr.lexicon import Vocabulary, read_lexicon
from roomear.asr.tying import build_monophone_tying


def test_lexicon_merges_variants_and_drops_stress(tmp_path):
    lines = [
        ";;; a comment",
        "read  R IY1 D",
        "READ(2)\tR EH1 D # past",
        "read(3) R IY0 D",
        "MA m a1",
    ]
    lexicon = read_lexicon(str(write_lines(tmp_path / "a.dic", lines)))
    assert lexicon == {"READ": [("R", "IY", "D"), ("R", "EH", "D")], "MA": [("m", "a1")]}


@pytest.mark.parametrize(
    ("read", "lines", "message"),
    [
        (read_lexicon, ["A AH", "B"], "line 2: the word B has no phones"),
        (read_arpa, ["\\data\\", "\\2-grams:", "-1 A"], "line 3: expected an ARPA 2-gram"),
        (read_arpa, ["\\data\\", "\\1-grams:", "-1 <s>"], "no unigram </s>"),
    ],
)
def test_invalid_file_names_the_cause(read, lines, message, tmp_path):
    with pytest.raises(RoomearError, match=message):
        read(str(write_lines(tmp_path / "file", lines)))


@pytest.mark.parametrize("seed", range(3))
def test_kneser_ney_is_normalized_after_arpa_round_trip(seed, tmp_path):
    rng = np.random.default_rng(seed)
    sentences = [rng.choice([*"ABCD", "OOV"], rng.integers(1, 6)).tolist() for _ in range(40)]
    arpa = format_arpa(fit_kneser_ney(sentences, set("ABCD")))
    model = read_arpa(str(write_lines(tmp_path / "a.lm", ["\\1-grams: in the preamble", arpa])))

    def compute_log_probability(ngram):
        if ngram in model:
            return model[ngram][0]
        return model.get(ngram[:-1], (0, 0))[1] + compute_log_probability(ngram[1:])

    assert not any("OOV" in ngram for ngram in model)
    for history in [(), ("<s>",), ("A",), ("<s>", "B"), ("A", "B"), ("D", "D")]:
        total = sum(10 ** compute_log_probability((*history, word)) for word in [*"ABCD", "</s>"])
        assert total == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("phones", "expected"),
    [("SIL G O T U", "GO TO"), ("O SIL T U SIL", "OH TWO"), ("T U T", "TOOT")],
)
def test_decoder_resolves_homophones_and_prefixes(phones, expected):
    spellings = {"TO": "TU", "TWO": "TU", "TOOT": "TUT", "GO": "GO", "OH": "O"}
    vocabulary = Vocabulary({word: [tuple(letters)] for word, letters in spellings.items()})
    tying = build_monophone_tying(len(vocabulary.phones))
    ngrams = fit_kneser_ney([["GO", "TO"], ["OH", "TWO"], ["TOOT"]] * 5, spellings)
    graph = pickle.loads(pickle.dumps(build_decoding_graph(vocabulary, ngrams, tying)))
    states = np.repeat([tying[vocabulary.phones.index(x), :, 0, 0] for x in phones.split()], 2)
    scores = 20 * np.eye(tying.max() + 1)[states]
    path = graph.find_best_path(scores, 30, 100)
    assert (path.is_complete, path.states.tolist()) == (True, states.tolist())
    assert Decoder(graph, vocabulary.words).decode_scores(scores, 1) == expected


def test_flat_start_recovers_phone_boundaries_and_marks_failures():
    rng, vocabulary = np.random.default_rng(0), Vocabulary({"A": [("A",)], "B": [("B",)]})
    transcripts, features, true_phones = [], [], []
    for words in ["AB", "BA", "ABA", "B", "A", "BAB"] * 2:
        ids = [vocabulary.phones.index(phone) for phone in ["SIL", *words, "SIL"]]
        true_phones.append(phones := np.repeat(ids, rng.integers(9, 18, len(ids))))
        features.append(np.float32(np.eye(4)[phones] + rng.normal(0, 0.1, (len(phones), 4))))
        transcripts.append(vocabulary.encode_words(words))
    too_short = vocabulary.encode_words("ABAB"), features[0][:5]
    tying, states = train_alignment(
        vocabulary, [*transcripts, too_short[0]], [*features, too_short[1]]
    )
    phone_of_state = {state: phone for phone in (1, 2, 3) for state in np.unique(tying[phone])}
    phones = np.array([phone_of_state[state] for state in np.concatenate(states[:-1])])
    assert np.mean(phones == np.concatenate(true_phones)) > 0.9
    assert states[-1].tolist() == [-1] * 5
