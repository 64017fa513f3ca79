"""N-gram language models: Kneser-Ney estimation and the ARPA format. Words are in upper case."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from itertools import dropwhile, islice

from roomear.errors import RoomearError
from roomear.io.text import read_lines

SENTENCE_START = "<s>"
SENTENCE_END = "</s>"
SENTENCE_MARKERS = (SENTENCE_START, SENTENCE_END)
NGRAM_ORDER = 3
DISCOUNT = 0.75
ARPA_HEADER = "\\data\\"
MAX_ARPA_PREAMBLE_LINES = 1000

type NGram = tuple[str, ...]
type NGramModel = dict[NGram, tuple[float, float]]  # log10 probability and log10 back-off weight


def split_words(text: str) -> list[str]:
    """Return the words of `text` in upper case, without sentence markers."""
    return [word for word in text.upper().split() if word not in ("<S>", "</S>")]


def is_arpa(path: str) -> bool:
    """Return whether the file at `path` is an ARPA model rather than plain sentences."""
    return any(line == ARPA_HEADER for _, line in islice(read_lines(path), MAX_ARPA_PREAMBLE_LINES))


def read_arpa(path: str) -> NGramModel:
    """Read the ARPA model at `path`.

    Raises:
        RoomearError: The file cannot be read, has an invalid line, or lacks a sentence marker.
    """
    model, order = {}, 0
    for line_number, line in dropwhile(lambda item: item[1] != ARPA_HEADER, read_lines(path)):
        if section := re.fullmatch(r"\\(\d+)-grams:", line):
            order = int(section[1])
        elif order and line != "\\end\\":
            log_probability, *fields = line.split()
            try:
                words, (log_backoff,) = fields[:order], fields[order:] or ["0"]
                if len(words) < order:
                    raise ValueError(line)
                ngram = tuple(
                    word.lower() if word.lower() in SENTENCE_MARKERS else word.upper()
                    for word in words
                )
                model[ngram] = float(log_probability), float(log_backoff)
            except ValueError:
                raise RoomearError(
                    f"{path}, line {line_number}: expected an ARPA {order}-gram, got {line!r}"
                ) from None
    if missing := [marker for marker in SENTENCE_MARKERS if (marker,) not in model]:
        raise RoomearError(f"{path}: the ARPA model has no unigram {missing[0]}")
    return model


def format_arpa(model: NGramModel) -> str:
    """Return `model` as the text of an ARPA file."""
    counts = Counter(map(len, model))
    lines = [ARPA_HEADER, *(f"ngram {order}={counts[order]}" for order in sorted(counts))]
    for order in sorted(counts):
        lines += ["", f"\\{order}-grams:"]
        for ngram, (log_probability, log_backoff) in model.items():
            if len(ngram) == order:
                backoff = f"\t{log_backoff:.5f}" if log_backoff and order < max(counts) else ""
                lines.append(f"{log_probability:.5f}\t{' '.join(ngram)}{backoff}")
    return "\n".join([*lines, "", "\\end\\", ""])


def _count_ngrams(sentences: Iterable[Sequence[str]], vocabulary: Container[str]) -> Counter[NGram]:
    """Count the longest n-gram that ends at each word, and continuations for the lower orders."""
    counts = Counter[NGram]()
    for sentence in sentences:
        ngram: NGram = (SENTENCE_START,)
        for word in (*sentence, SENTENCE_END):
            if word in vocabulary or word == SENTENCE_END:
                ngram = (*ngram[1 - NGRAM_ORDER :], word)
                counts[ngram] += 1
            else:
                ngram = ()
    for order in range(NGRAM_ORDER, 1, -1):
        counts.update([ngram[1:] for ngram in counts if len(ngram) == order])
    return counts


def fit_kneser_ney(sentences: Iterable[Sequence[str]], vocabulary: Container[str]) -> NGramModel:
    """Estimate an interpolated Kneser-Ney trigram model, without singleton trigrams.

    Args:
        sentences: The words of each sentence.
        vocabulary: The words to model. No n-gram spans any other word.
    """
    counts = _count_ngrams(sentences, vocabulary)
    retained = {
        ngram: count for ngram, count in counts.items() if len(ngram) < NGRAM_ORDER or count > 1
    }
    totals = Counter[NGram]()
    discounted_totals = defaultdict[NGram, float](float)
    for ngram, count in counts.items():
        totals[ngram[:-1]] += count
        discounted_totals[ngram[:-1]] += count - DISCOUNT if ngram in retained else 0
    backoffs = {history: 1 - discounted_totals[history] / totals[history] for history in totals}
    uniform_probability = 1 / sum(len(ngram) == 1 for ngram in retained)
    probabilities: dict[NGram, float] = {}
    for ngram in sorted(retained, key=len):
        lower_order = probabilities[ngram[1:]] if ngram[1:] else uniform_probability
        discounted = (retained[ngram] - DISCOUNT) / totals[ngram[:-1]]
        probabilities[ngram] = discounted + backoffs[ngram[:-1]] * lower_order
    probabilities[SENTENCE_START,] = 1e-99
    return {
        ngram: (math.log10(probability), math.log10(backoffs.get(ngram, 1)))
        for ngram, probability in probabilities.items()
    }
