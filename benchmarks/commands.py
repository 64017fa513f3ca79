"""Time each command on one core, at a small size, a usual one and ten times that. Linux only.

    python benchmarks/commands.py SET RIRS

SET is a directory of at least 200 FLAC clips with a truth.csv, and RIRS a directory of impulse
responses. It prints CPU seconds and peak memory as a Markdown table.
"""

import csv
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path

from timing import ROOMEAR, measure_command, pin_cores

SIZES = (1, 20, 200)
ROWS_PER_SIZE = 5000
SECONDS_PER_SIZE = 18
COMMANDS = (
    "estimate clips -o a.csv",
    "estimate meeting.flac --window 10 -o b.csv",
    "segment meeting.flac -o segments",
    "check meeting.flac",
    "compare meeting.flac meeting.flac",
    "dereverb clips -o dereverberated",
    "select many.csv --min-c50 10 -o c.csv",
    "report many.csv",
    "measure responses -o d.csv",
    "simulate clips -o simulated",
    "evaluate .",
    "asr route clips -o routed",
)


def link_files(files: list[Path], count: int, directory: Path) -> None:
    """Fill `directory` with `count` links, cycling through `files`."""
    directory.mkdir(parents=True)
    for index, file in enumerate(islice(cycle(files), count)):
        (directory / f"{index}{file.suffix}").symlink_to(file)


def write_inputs(corpus: Path, rirs: Path, size: int, directory: Path) -> None:
    """Write the inputs of one size. It runs in a child, since commands inherit peak memory."""
    import numpy as np
    import soundfile

    import roomear

    with (corpus / "truth.csv").open() as table:
        labels = {
            corpus / row["file"]: row["c50_db"] for row in islice(csv.DictReader(table), size)
        }
    link_files(list(labels), size, directory / "clips")
    link_files([Path(x.file) for x in roomear.find_segments([rirs])], size, directory / "responses")
    rows = (f"{clip},{c50_db}\n" for clip, c50_db in labels.items())
    (directory / "truth.csv").write_text("file,c50_db\n" + "".join(rows))
    audio = np.concatenate([soundfile.read(clip, dtype="int16")[0] for clip in labels])
    meeting = np.resize(audio, size * SECONDS_PER_SIZE * 16_000)
    soundfile.write(directory / "meeting.flac", meeting, 16_000)
    measure_command(*ROOMEAR, "estimate", "clips", "-o", "few.csv", cwd=directory)
    header, *lines = (directory / "few.csv").read_text().splitlines(keepends=True)
    lines = [f"{k}{line}" for k, line in enumerate(islice(cycle(lines), size * ROWS_PER_SIZE))]
    (directory / "many.csv").write_text(header + "".join(lines))


def main(corpus: Path, rirs: Path, scratch: Path) -> None:
    """Print one row for each command."""
    pin_cores(1)
    with ProcessPoolExecutor(1) as pool:
        for size in SIZES:
            pool.submit(write_inputs, corpus, rirs, size, scratch / str(size)).result()
    for command in COMMANDS:
        usages = (measure_command(*ROOMEAR, *command.split(), cwd=scratch / str(x)) for x in SIZES)
        cells = (f"{usage.cpu_s:.1f} s, {usage.peak_mb:.0f} MB" for usage in usages)
        print(f"| `{command}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(*(Path(argument).absolute() for argument in sys.argv[1:]), Path(temporary))
