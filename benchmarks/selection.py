"""Time `roomear select` beside pyarrow's own read and write, each in a process of its own.

Usage: python benchmarks/selection.py [--rows N] [--formats csv jsonl parquet] [--manifest]

Every row passes, which is the slowest case. pyarrow writes no JSON, so its JSON Lines baseline
writes CSV.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa

from roomear.corpus.results import SCHEMA
from roomear.io.batch_writer import write_batches

BATCH_ROWS = 20_000
BASELINES = {
    "csv": "from pyarrow import csv; csv.write_csv(csv.read_csv('r.csv'), 'b.csv')",
    "jsonl": "from pyarrow import csv, json; csv.write_csv(json.read_json('r.jsonl'), 'b.csv')",
    "parquet": "from pyarrow import parquet as q; "
    "q.write_table(q.ParquetFile('r.parquet').read(), 'b.parquet', compression='zstd')",
}


def generate_batches(row_count: int) -> Iterator[pa.RecordBatch]:
    """Yield `ok` rows of distinct files, with random estimates."""
    rng = np.random.default_rng(0)
    for start in range(0, row_count, BATCH_ROWS):
        ids = [f"utt{index}" for index in range(start, min(start + BATCH_ROWS, row_count))]
        constants = {"channel": 0, "start_s": 0, "status": "ok", "model": "default", "format": 1}
        columns = {name: rng.uniform(1, 40, len(ids)).round(2) for name in SCHEMA.names}
        columns |= {
            name: [value] * len(ids)
            for name, value in (constants | {"group": None, "message": None}).items()
        }
        columns |= {"id": ids, "file": [f"audio/{name}.flac" for name in ids]}
        yield pa.record_batch(columns, schema=SCHEMA)


def write_columns(path: Path, names: list[str], row_count: int) -> None:
    """Write some columns of the generated rows."""
    schema = pa.schema(map(SCHEMA.field, names))
    write_batches(path, schema, (batch.select(names) for batch in generate_batches(row_count)))


def write_input(path: Path, names: list[str], row_count: int) -> None:
    """Call `write_columns` in a child process: a process inherits its parent's peak memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        pool.submit(write_columns, path, names, row_count).result()


def measure_process(directory: Path, *arguments: str) -> tuple[float, int]:
    """Run Python with `arguments`, and return its CPU seconds and peak memory in MB."""
    process = subprocess.Popen([sys.executable, *arguments], cwd=directory)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10


def main() -> None:
    """Print one line per format."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--formats", nargs="+", choices=BASELINES, default=BASELINES)
    parser.add_argument("--manifest", action="store_true", help="also time --from a CSV manifest")
    options = parser.parse_args()
    for name in options.formats:
        with tempfile.TemporaryDirectory() as temporary:
            directory = Path(temporary)
            write_input(directory / f"r.{name}", SCHEMA.names, options.rows)
            baseline_s, baseline_mb = measure_process(directory, "-c", BASELINES[name])
            print(f"{name}: pyarrow {baseline_s:.1f} s, {baseline_mb} MB", flush=True)
            variants = [("-o", f"kept.{name}")]
            if options.manifest:
                write_input(directory / "m.csv", ["id", "file"], options.rows)
                variants.append(("--from", "m.csv", "-o", "entries.csv"))
            for arguments in variants:
                command = ("-m", "roomear", "select", f"r.{name}", "--min-c50", "0", *arguments)
                cpu_s, memory_mb = measure_process(directory, *command)
                ratio = cpu_s / baseline_s
                print(f"  {arguments}: {cpu_s:.1f} s ({ratio:.1f}x), {memory_mb} MB", flush=True)


if __name__ == "__main__":
    main()
