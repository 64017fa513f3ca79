"""Compare roomear with Brouhaha's own command on the same audio, on one core.

    python benchmarks/brouhaha.py 'PYTHON brouhaha/main.py apply -m CHECKPOINT' SET[:COUNT]...

Each SET is a directory of FLAC files with a truth.csv, of which the first COUNT are used. It
prints errors and CPU time for each set, and then the roomear thresholds that match Brouhaha's.
"""

import argparse
import csv
import shlex
import shutil
import tempfile
from pathlib import Path

import numpy as np
from timing import ROOMEAR, measure_command, pin_cores

from roomear.evaluation.metrics import impute_missing_estimates

LABEL_FILES = {"c50_db": "reverb_labels.txt", "snr_db": "mean_snr_labels.txt"}
PEER_THRESHOLDS_DB = {"c50_db": (10, 20, 35, 45, 55, 59), "snr_db": (10, 20, 30, 40, 50, 60)}


def read_rows(path: Path) -> list[dict[str, str]]:
    """Return the rows of a CSV file, in the order of their `file` column."""
    with path.open(newline="") as table:
        return sorted(csv.DictReader(table), key=lambda row: row["file"])


def compare_on_set(peer: list[str], spec: str, scratch: Path) -> dict[str, np.ndarray]:
    """Print one row, and return the truth and both tools' estimates, (3, clips), by parameter."""
    directory, _, count = spec.partition(":")
    truth = read_rows(Path(directory, "truth.csv"))[: int(count) if count else None]
    (audio := scratch / "audio").mkdir()
    for row in truth:
        shutil.copy(Path(directory, row["file"]), audio)
    ours = measure_command(*ROOMEAR, "estimate", audio, "--jobs", 1, "-o", scratch / "results.csv")
    theirs = measure_command(*peer, "--data_dir", audio, "--out_dir", scratch, "--ext", "flac")
    results, values, cells = read_rows(scratch / "results.csv"), {}, []
    for name, file in LABEL_FILES.items():
        labels = dict(line.split() for line in (scratch / file).read_text().splitlines())
        columns = [[row.get(name) or "nan" for row in rows] for rows in (truth, results)]
        values[name] = np.array(
            [*columns, [labels[Path(row["file"]).stem] for row in truth]], float
        )
        targets = values[name][0]
        if np.isnan(targets).all():
            cells.append("")
            continue
        errors = [impute_missing_estimates(targets, x) - targets for x in values[name][1:]]
        cells.append("; ".join(f"{np.mean(x[np.isfinite(x)] ** 2) ** 0.5:.1f}" for x in errors))
    print(
        f"| `{Path(directory).name}` | {len(truth)} | {' | '.join(cells)} | "
        f"{ours.cpu_s:.1f}; {theirs.cpu_s:.0f} | {theirs.cpu_s / ours.cpu_s:.0f} |",
        flush=True,
    )
    return values


def main(peer: str, sets: list[str]) -> None:
    """Print both tables in Markdown."""
    pin_cores(1)
    print(
        "| set | clips | C50 RMSE, dB | SNR RMSE, dB | CPU time, s | ratio |\n" + "|---" * 6 + "|"
    )
    results = []
    for spec in sets:
        with tempfile.TemporaryDirectory() as scratch:
            results.append(compare_on_set(shlex.split(peer), spec, Path(scratch)))
    for name, thresholds in PEER_THRESHOLDS_DB.items():
        _, ours, theirs = np.concatenate([values[name] for values in results], axis=1)
        # The matching threshold keeps the same fraction of the clips.
        matches = [np.nanquantile(ours, np.mean(theirs < threshold)) for threshold in thresholds]
        agreements = [
            np.mean((theirs >= threshold) == (ours >= match))
            for threshold, match in zip(thresholds, matches, strict=True)
        ]
        print(f"\n| Brouhaha's {name} | {' | '.join(map(str, thresholds))} |")
        print("|---" * (1 + len(thresholds)) + "|")
        print(f"| roomear's | {' | '.join(f'{x:.0f}' for x in matches)} |")
        print(f"| same decision | {' | '.join(f'{x:.0%}' for x in agreements)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("peer")
    parser.add_argument("sets", nargs="+")
    main(**vars(parser.parse_args()))
