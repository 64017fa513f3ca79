"""An experiment's output directory: the overwrite rule, the transcripts and the tables."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import get_type_hints

import numpy as np

from roomear.asr.config import ExperimentConfig
from roomear.asr.datasets import Utterance
from roomear.asr.protocols import CONDITIONS
from roomear.asr.scoring import compute_gain
from roomear.asr.stage_cache import CACHE_FORMAT, StageCache
from roomear.asr.systems import BASELINE
from roomear.errors import RoomearError, check_format_version
from roomear.io.outputs import claim_corpus
from roomear.io.tables import write_table
from roomear.io.text import write_text_atomically
from roomear.io.urls import redact_url
from roomear.manifests.kaldi_tables import write_kaldi_table

WORK_DIRECTORY = "work"
SETTINGS_FILE = f"{WORK_DIRECTORY}/settings.json"
# The indices into CONDITIONS that each row of a table sums.
POOLED_CONDITIONS = {name: [index] for index, name in enumerate(CONDITIONS)} | {
    "all": [0, 1, 2, 3],
    "reverberant": [1, 2, 3],
}

_FORMAT_1_FILES = re.compile(
    rf"(wer|gains)\.csv|(wer|c50)\.png|{WORK_DIRECTORY}/[^/]+\.(npz|json)"
    rf"|[^/]+/({'|'.join(CONDITIONS)})\.txt"
)


@dataclass(frozen=True)
class WERRow:
    """A row of wer.csv: the word error rate in percent over `words` reference words."""

    system: str
    condition: str
    words: int
    wer: float


@dataclass(frozen=True)
class GainRow:
    """A row of gains.csv: the percentage of the baseline's errors saved, and its 95% interval."""

    system: str
    condition: str
    gain: float
    gain_low: float
    gain_high: float


@dataclass(frozen=True)
class ExperimentResult:
    """The rows of wer.csv and gains.csv. Without the system `multi`, there are no gains."""

    wers: list[WERRow] = field(default_factory=list)
    gains: list[GainRow] = field(default_factory=list)

    def add_system(
        self, name: str, errors: np.ndarray, baseline_errors: np.ndarray | None, word_count: int
    ) -> None:
        """Append the rows of the system `name`.

        Args:
            name: The system's name, with any estimator.
            errors: Its word errors, shape (utterances, conditions).
            baseline_errors: Those of the baseline, if it is part of the experiment.
            word_count: The number of reference words in one condition.
        """
        for condition, columns in POOLED_CONDITIONS.items():
            pooled_errors, words = errors[:, columns].sum(1), word_count * len(columns)
            wer = round(100 * int(pooled_errors.sum()) / words, 2)
            self.wers.append(WERRow(name, condition, words, wer))
            if baseline_errors is not None and name != BASELINE:
                gain = compute_gain(baseline_errors[:, columns].sum(1), pooled_errors)
                self.gains.append(GainRow(name, condition, *(round(value, 2) for value in gain)))

    def write_tables(self, directory: Path) -> None:
        """Write wer.csv and gains.csv to `directory`."""
        write_table(directory / "wer.csv", map(asdict, self.wers), get_type_hints(WERRow))
        write_table(directory / "gains.csv", map(asdict, self.gains), get_type_hints(GainRow))


def write_hypotheses(
    directory: Path, name: str, utterances: Sequence[Utterance], hypotheses: np.ndarray
) -> None:
    """Write the `hypotheses` of the system `name`, shape (utterances, conditions), as `text`."""
    keys = [redact_url(utterance.segment.name) for utterance in utterances]
    for condition, texts in zip(CONDITIONS, hypotheses.T.tolist(), strict=True):
        path = directory / re.sub(r"[/\\:]", "_", name) / f"{condition}.txt"
        write_kaldi_table(str(path), zip(keys, texts, strict=True))


def _read_settings(path: Path) -> dict[str, object]:
    """Return the settings of the earlier run, or nothing if they are missing or unreadable."""
    try:
        settings = dict(json.loads(path.read_bytes()))
        format_version = int(settings["format"])
    except OSError, ValueError, TypeError, KeyError:
        return {}
    check_format_version(path, "experiment", format_version, CACHE_FORMAT)
    return settings


@contextmanager
def claim_output(
    config: ExperimentConfig, settings: Mapping[str, object], cache: StageCache
) -> Iterator[None]:
    """Check that an experiment may write `config.output`, and record what it writes in the block.

    Args:
        config: The experiment's options.
        settings: Identifies the experiment's data, with a name for each part.
        cache: The experiment's cache. Stages in format 1 are deleted from it.

    Raises:
        RoomearError: Without `config.force`, the directory holds other files, or an experiment
            with other `settings`.
    """
    settings_path = Path(config.output, SETTINGS_FILE)
    previous = _read_settings(settings_path)
    is_format_1 = previous.get("format") == 1
    is_comparable = previous.get("format") == CACHE_FORMAT
    changed = [name for name in settings if is_comparable and previous.get(name) != settings[name]]
    if changed and not config.force:
        raise RoomearError(
            f"{config.output} holds an experiment with other {' and '.join(changed)}; "
            "choose another output, or use --force"
        )
    with claim_corpus(
        config.output,
        "asr experiment",
        sources=(),  # `settings` identify them by content, so the corpus may move
        inputs=[config.corpus],
        force=config.force,
        is_own_file=lambda name: is_format_1 and bool(_FORMAT_1_FILES.fullmatch(name)),
        keep_file=lambda name: not changed or name.startswith(f"{WORK_DIRECTORY}/"),
    ):
        if is_format_1:
            cache.report_progress(
                f"{cache.directory} is from roomear 0.2.0 or earlier, which stored no hashes of "
                "its inputs; all stages are computed again"
            )
            for path in cache.directory.glob("*.npz"):
                path.unlink()
        with write_text_atomically(settings_path) as file:
            json.dump({"format": CACHE_FORMAT, **settings}, file, indent=1)
        yield
