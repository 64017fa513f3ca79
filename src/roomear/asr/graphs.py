"""Compiling alignment and decoding graphs with the Kaldi libraries.

A phone is a left-to-right HMM of three states. Both transitions out of a state are equally likely,
so they have no cost. Input labels are tied states, counted from 1, and output labels are word ids.
"""

import math
import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count, islice, pairwise, product
from pathlib import Path

import kaldifst
import kaldilm
import numpy as np

from roomear.asr.decoder import Fst, SearchGraph
from roomear.asr.language_model import SENTENCE_MARKERS, NGramModel, format_arpa
from roomear.asr.lexicon import SILENCE_ID, UNKNOWN_WORD, Vocabulary
from roomear.asr.tying import STATES_PER_PHONE, count_tied_states
from roomear.errors import RoomearError

SILENCE_COST = math.log(2)  # of both choices: optional silence has a probability of 0.5
CONTEXT_WIDTH = 3
CENTRAL_POSITION = 1

type Arc = tuple[float, ...]  # source, destination, input label, output label and an optional cost


def _compile_fst(arcs: Iterable[Arc], final_states: Iterable[int]) -> Fst:
    """Compile an FST, sorted by output label. The source of the first arc is the start state."""
    lines = [*(" ".join(map(str, arc)) for arc in arcs), *map(str, final_states)]
    fst = kaldifst.compile("\n".join(lines))
    kaldifst.arcsort(fst, "olabel")
    return fst


def _compose_fsts(left: Fst, right: Fst) -> Fst:
    kaldifst.arcsort(right, "ilabel")
    return kaldifst.StdVectorFst(kaldifst.compose(left, right))


def _optimize_fst(fst: Fst) -> Fst:
    kaldifst.determinize_star(fst, use_log=True)
    kaldifst.minimize_encoded(fst)
    return fst


@contextmanager
def _suppress_stderr() -> Iterator[None]:
    """Discard what C++ code logs to file descriptor 2."""
    saved_descriptor = os.dup(2)
    try:
        with open(os.devnull, "wb") as null_device:
            os.dup2(null_device.fileno(), 2)
        yield
    finally:
        os.dup2(saved_descriptor, 2)
        os.close(saved_descriptor)


def _build_transcript_fst(vocabulary: Vocabulary, word_ids: Sequence[int]) -> Fst:
    """Accept the phones of `word_ids`, in any pronunciation and with optional silences."""
    arcs: list[Arc] = [(0, 0, SILENCE_ID, 0)]
    new_states = count(len(word_ids) + 1)
    for index, word_id in enumerate(word_ids):
        arcs.append((index + 1, index + 1, SILENCE_ID, 0))
        for phones in vocabulary.pronunciations[word_id]:
            path = [index, *islice(new_states, len(phones) - 1), index + 1]
            arcs += [(*step, phone, 0) for step, phone in zip(pairwise(path), phones, strict=True)]
    return _compile_fst(arcs, [len(word_ids)])


def _build_lexicon_fst(vocabulary: Vocabulary, word_ids: Iterable[int]) -> tuple[Fst, list[int]]:
    """Return L, and its disambiguation symbols for homophones and prefixes, #0 first."""
    entries = [(word, phones) for word in word_ids for phones in vocabulary.pronunciations[word]]
    prefixes = {phones[:end] for _, phones in entries for end in range(1, len(phones))}
    use_counts = Counter(phones for _, phones in entries)
    use_counts.update(prefixes | {(SILENCE_ID,)})
    backoff_symbol = len(vocabulary.phones)
    symbol_offsets = Counter[tuple[int, ...]]({(SILENCE_ID,): 1})
    # State 1 lies between words. A silence leads from 2 to 3, and its symbol from 3 to 1.
    arcs: list[Arc] = [
        (0, 1, 0, 0, SILENCE_COST),
        (0, 2, 0, 0, SILENCE_COST),
        (2, 3, SILENCE_ID, 0),
        (3, 1, backoff_symbol + 1, 0),
        (1, 1, backoff_symbol, len(vocabulary.words)),
    ]
    new_states = count(4)
    for word, phones in entries:
        symbol_offsets[phones] += 1
        symbols = [backoff_symbol + symbol_offsets[phones]] if use_counts[phones] > 1 else []
        *labels, last_label = *phones, *symbols
        path = [1, *islice(new_states, len(labels))]
        arcs += [
            (source, destination, label, word if source == 1 else 0)
            for (source, destination), label in zip(pairwise(path), labels, strict=True)
        ]
        last_output = 0 if labels else word
        arcs += [(path[-1], end, last_label, last_output, SILENCE_COST) for end in (1, 2)]
    last_symbol = backoff_symbol + max(symbol_offsets.values())
    return _compile_fst(arcs, [1]), list(range(backoff_symbol, last_symbol + 1))


def _build_grammar_fst(vocabulary: Vocabulary, ngrams: NGramModel) -> Fst:
    """Return G, whose back-off arcs have the input label #0."""
    symbols = [*vocabulary.words, "#0", *SENTENCE_MARKERS]
    with tempfile.TemporaryDirectory() as directory, _suppress_stderr():
        arpa, table, fst = (Path(directory, name) for name in ("lm.arpa", "words.txt", "G.fst"))
        arpa.write_text(format_arpa(ngrams), "utf-8")
        table.write_text(
            "".join(f"{word} {index}\n" for index, word in enumerate(symbols)), "utf-8"
        )
        kaldilm.arpa2fst(str(arpa), str(fst), disambig_symbol="#0", read_symbol_table=str(table))
        return kaldifst.StdVectorFst.read(str(fst))


def _get_state_labels(tying: np.ndarray, triphone: Sequence[int]) -> list[int]:
    left, phone, right = triphone
    return list((tying[phone, :, left, right] + 1).tolist())


def _build_self_loop_fst(tying: np.ndarray, symbols: Iterable[int]) -> Fst:
    """Add self-loops and remove disambiguation `symbols`. Each state is the last label read."""
    labels = [[(np.unique(states) + 1).tolist() for states in phone] for phone in tying[1:]]
    first_labels = [label for phone in labels for label in phone[0]]
    last_labels = [label for phone in labels for label in phone[-1]]
    transitions = [
        *product([0, *last_labels], first_labels),
        *(step for phone in labels for pair in pairwise(phone) for step in product(*pair)),
    ]
    states = range(count_tied_states(tying) + 1)
    arcs: list[Arc] = [(source, label, label, label) for source, label in transitions]
    arcs += [(label, label, label, 0) for label in states[1:]]
    arcs += [(state, state, 0, symbol) for symbol in symbols for state in states]
    return _compile_fst(arcs, [0, *last_labels])


def build_alignment_graph(
    vocabulary: Vocabulary, word_ids: Sequence[int], tying: np.ndarray
) -> SearchGraph:
    """Return the graph of all sequences of the tied states of `tying` that match `word_ids`."""
    transcript = _build_transcript_fst(vocabulary, word_ids)
    triphone_fst, contexts = kaldifst.compose_context(
        [], CONTEXT_WIDTH, CENTRAL_POSITION, transcript
    )
    arcs: list[Arc] = []
    for context_label, context in enumerate(contexts):
        if len(context) == 1:
            arcs.append((0, 0, 0, context_label))
        elif context:
            source = 0
            first_state = STATES_PER_PHONE * context_label
            for state, label in enumerate(_get_state_labels(tying, context), first_state):
                output = 0 if source else context_label
                arcs += [(source, state, label, output), (state, state, label, 0)]
                source = state
            arcs.append((source, 0, 0, 0))
    return SearchGraph(_compose_fsts(_compile_fst(arcs, [0]), triphone_fst))


def build_decoding_graph(
    vocabulary: Vocabulary, ngrams: NGramModel, tying: np.ndarray
) -> SearchGraph:
    """Return HCLG: `ngrams`, expanded to cross-word triphones of the tied states of `tying`.

    Raises:
        RoomearError: No unigram is in `vocabulary`.
    """
    known_words = {*vocabulary.word_ids, *SENTENCE_MARKERS} - {UNKNOWN_WORD}
    ngrams = {ngram: weights for ngram, weights in ngrams.items() if known_words.issuperset(ngram)}
    unigrams = (ngram[0] for ngram in ngrams if len(ngram) == 1)
    word_ids = [vocabulary.word_ids[word] for word in unigrams if word not in SENTENCE_MARKERS]
    if not word_ids:
        raise RoomearError("the language model and the lexicon have no word in common")
    lexicon, phone_symbols = _build_lexicon_fst(vocabulary, word_ids)
    lg = _optimize_fst(_compose_fsts(lexicon, _build_grammar_fst(vocabulary, ngrams)))
    clg, contexts = kaldifst.compose_context(phone_symbols, CONTEXT_WIDTH, CENTRAL_POSITION, lg)
    arcs: list[Arc] = []
    state_symbols: list[int] = []
    for context_label, context in enumerate(contexts):
        if len(context) == 1:
            state_symbols.append(count_tied_states(tying) + 1 + len(state_symbols))
            arcs.append((0, 0, state_symbols[-1], context_label))
        elif context:
            first, middle, last = _get_state_labels(tying, context)
            state = 2 * context_label
            arcs += [(0, state, first, context_label), (state, state + 1, middle, 0)]
            arcs.append((state + 1, 0, last, 0))
    hclg = _optimize_fst(_compose_fsts(_compile_fst(arcs, [0]), clg))
    return SearchGraph(_compose_fsts(_build_self_loop_fst(tying, state_symbols), hclg))
