"""The estimates that `select --annotate` adds to the entries of a manifest."""

import numpy as np
import pyarrow as pa

from roomear.corpus.matching import Matches
from roomear.corpus.results import KEY_COLUMNS, get_float_column
from roomear.manifests.base import Annotations
from roomear.schema import COLUMNS

ANNOTATION_COLUMNS = tuple(
    name for name, kind in COLUMNS.items() if kind is float and name not in KEY_COLUMNS
)


def create_annotations(results: pa.Table, matches: Matches) -> Annotations:
    """Average each estimated column over an entry's rows, weighted by their speech."""
    speech_s = get_float_column(results, "speech_s")
    weights = np.nan_to_num(speech_s, nan=1).clip(1e-9)
    means = {
        name: matches.compute_means(get_float_column(results, name), weights)
        for name in ANNOTATION_COLUMNS
        if results[name].null_count < len(results)
    }
    if "speech_s" in means:
        duration_s = get_float_column(results, "end_s") - get_float_column(results, "start_s")
        fractions = np.nan_to_num(speech_s) / duration_s.clip(1e-9)
        total_s = matches.compute_means(fractions, np.nan_to_num(duration_s)) * matches.hours * 3600
        means["speech_s"] = total_s.round(3)
    values = np.array(list(means.values())).T.round(6)

    def get_values(entry: int) -> dict[str, float]:
        return dict(zip(means, values[matches.entries.searchsorted(entry)].tolist(), strict=True))

    return Annotations(dict.fromkeys(means, float), get_values)
