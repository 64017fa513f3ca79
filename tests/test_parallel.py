import os
import signal
import subprocess
import sys
from concurrent import futures
from functools import partial

import pytest

from roomear import RoomearError, parallel
from roomear.parallel import map_in_processes, resolve_job_count


def negate_or_crash(number):
    if number in (7, 8, 31):
        os.kill(os.getpid(), signal.SIGKILL)
    return -number


def get_process_id(_):
    return os.getpid()


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_map_keeps_order(start_method, monkeypatch):
    monkeypatch.setattr(parallel, "get_start_method", lambda: start_method)
    assert list(map_in_processes(partial(pow, 2), range(50), 2)) == [2**k for k in range(50)]


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_other_platforms_spawn(platform, monkeypatch):
    monkeypatch.setattr(sys, "platform", platform)
    assert parallel.get_start_method() == "spawn"


def test_map_runs_in_workers_unless_one_job():
    assert os.getpid() not in set(map_in_processes(get_process_id, iter(range(4)), 2))
    assert set(map_in_processes(get_process_id, range(4), 1)) == {os.getpid()}


def test_worker_count_is_capped(monkeypatch):
    requested, executor_class = [], futures.ProcessPoolExecutor

    def create_executor(worker_count, *arguments):
        requested.append(worker_count)
        return executor_class(1, *arguments)

    monkeypatch.setattr(futures, "ProcessPoolExecutor", create_executor)
    assert list(map_in_processes(abs, range(100), 100)) == list(range(100))
    assert requested == [61]


@pytest.mark.parametrize("jobs", [1, 2])
def test_crash_costs_one_item(jobs):
    results = list(map_in_processes(negate_or_crash, range(40), jobs, on_crash=str))
    assert results == [str(k) if k in (7, 8, 31) else -k for k in range(40)]


def test_crash_without_handler_raises():
    with pytest.raises(RoomearError, match="worker died"):
        list(map_in_processes(negate_or_crash, range(10), 2))


def test_exception_propagates():
    with pytest.raises(ValueError, match="invalid literal"):
        list(map_in_processes(int, ["1", "x"], 2))


def test_negative_job_count_raises():
    with pytest.raises(RoomearError, match="at least 1"):
        resolve_job_count(-1)


@pytest.mark.slow
def test_unguarded_script_gets_startup_error(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "from roomear import parallel\n"
        "parallel.get_start_method = lambda: 'spawn'\n"
        "print(list(parallel.map_in_processes(abs, [1, 2], 1, on_crash=str)))\n"
    )
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert "worker processes cannot start" in result.stderr.splitlines()[-1]
