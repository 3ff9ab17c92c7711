"""The benchmark result type, and time and memory measurement on Linux."""

import os
import secrets
import select
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

RESEARCH_DATA = Path(os.environ.get("RESEARCH_DATA", Path(__file__).parents[2] / "shared" / "data"))
SEED = int(os.environ.get("BENCH_SEED") or secrets.randbelow(10**6))  # random, to prevent tuning


@dataclass(frozen=True)
class BenchmarkResult:
    workload: str
    interface: str  # library, CLI, up, Kafka, gRPC or HTTP
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    peak_mb: float | None = None
    note: str = ""


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    start = time.process_time()
    function()
    return time.process_time() - start


def measure_wall_seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def run_hubbub(*arguments: object) -> tuple[float, float]:
    """Run `hubbub`. Return the wall seconds and the sum of its processes' peak RSS in MB."""
    command = [sys.executable, "-m", "hubbub", *map(str, arguments)]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peaks: dict[int, float] = {}
    with os.fdopen(os.pidfd_open(process.pid)) as pidfd:
        while not select.select([pidfd], [], [], 0.1)[0]:
            with suppress(OSError, IndexError):  # a process exited during the read
                peaks |= {
                    pid: read_peak_mb(pid) for pid in (process.pid, *list_child_pids(process.pid))
                }
    if process.wait():
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, sum(peaks.values())


def read_peak_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def read_cpu_seconds(pid: int) -> float:
    """Return the CPU seconds of process `pid` and its running or terminated children."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        child_pids = list_child_pids(pid)
    except OSError:  # the process exited, such as a closed PostgreSQL backend
        return 0
    own_seconds = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    return own_seconds + sum(map(read_cpu_seconds, child_pids))


def list_child_pids(pid: int) -> list[int]:
    return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))
