"""Measuring whole commands, for the benchmarks that compare them. Linux only."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

ROOMEAR = (sys.executable, "-m", "roomear")
CORES = os.sched_getaffinity(0)


class Usage(NamedTuple):
    """What a command used, its child processes included."""

    cpu_s: float
    wall_s: float
    peak_mb: float


def pin_cores(count: int) -> None:
    """Restrict this process and its children to `count` cores."""
    os.sched_setaffinity(0, sorted(CORES)[-count:])
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"


def measure_command(*command: object, cwd: Path | None = None) -> Usage:
    """Run `command` without output, and return its usage. It must succeed."""
    start_time = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)), cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    cpu_s = usage.ru_utime + usage.ru_stime
    return Usage(cpu_s, time.perf_counter() - start_time, usage.ru_maxrss / 1024)
