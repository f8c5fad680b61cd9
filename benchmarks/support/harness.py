"""What the benchmarks share: pinning, timing, the peers and the report. They need Linux."""

import argparse
import json
import math
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

PEERS = Path(__file__).parents[1] / "peers"
PACKAGES = ("driftbatch", "numba", "numpy", "zarr", "xarray", "dask", "jax", "torch")


class Seconds(NamedTuple):
    """CPU time counts every thread and the system's share. Wall time also counts waiting."""

    cpu: float
    wall: float


def parser(description: str | None) -> argparse.ArgumentParser:
    """A command line with the `--tiny` flag that the tests use."""
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--tiny", action="store_true", help="only check that the benchmark runs")
    return options


def pin_to_one_core() -> None:
    """Threads and processes inherit this, so call it before anything has started one."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def grid(*axes: object) -> list[Any]:
    """A column for each axis, with a row for every combination."""
    import numpy as np  # Not on import, which comes before pinning.

    return [column.ravel() for column in np.meshgrid(*axes, indexing="ij")]


def median_time(work: Callable[[Path], object], repeats: int) -> Seconds:
    """Time `work`, giving it an empty temporary folder on each repeat."""
    timings = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            cpu, wall = time.process_time(), time.perf_counter()
            work(Path(folder))
            timings.append((time.process_time() - cpu, time.perf_counter() - wall))
    return Seconds(*map(statistics.median, zip(*timings, strict=True)))


def best(trials: Iterable[tuple[float, float]]) -> Seconds:
    """The least CPU time and the least wall time."""
    return Seconds(*map(min, zip(*trials, strict=True)))


def run_measured(command: Sequence[object], **environment: str) -> tuple[Seconds, float, str]:
    """A command's times, the peak resident memory of its largest process in MiB, and its output."""
    start, words = time.perf_counter(), list(map(str, command))
    with subprocess.Popen(words, env=os.environ | environment, stdout=subprocess.PIPE) as child:
        printed = child.stdout.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
    seconds = Seconds(usage.ru_utime + usage.ru_stime, time.perf_counter() - start)
    if code := os.waitstatus_to_exitcode(status):
        raise subprocess.CalledProcessError(code, words)
    return seconds, usage.ru_maxrss / 1024, printed


def run_peer(script: str, *arguments: object) -> dict[str, float]:
    """What a script in `peers/` measures, on the CPU, in a process of its own."""
    command = [sys.executable, str(PEERS / script), *map(str, arguments)]
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    return json.loads(subprocess.check_output(command, env=environment))


def machine() -> str:
    """A sentence on the hardware and the installed versions."""
    lines = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
    cpu = {key.strip(): value.strip() for key, _, value in lines}
    simd = [flag for flag in ("avx2", "avx512f") if flag in cpu.get("flags", "").split()]
    model = [f"{key} {cpu[key]}" for key in ("cpu family", "model") if key in cpu]
    hardware = ", ".join([cpu.get("model name", platform.machine()), *model, *simd])
    versions = [f"Python {platform.python_version()}"]
    for name in PACKAGES:
        versions += {f"{name} {found.version}" for found in metadata.distributions(name=name)}
    return f"{hardware}; {os.cpu_count()} cores. {', '.join(versions)}."


def duration(nanoseconds: float) -> str:
    if math.isnan(nanoseconds):
        return "–"
    size, unit = (nanoseconds, "ns") if nanoseconds < 1000 else (nanoseconds / 1000, "µs")
    return f"{float(f'{size:.3g}'):,g} {unit}"


def ratio(theirs: float, ours: float) -> str:
    return "–" if math.isnan(theirs) else f"{float(f'{theirs / ours:.3g}'):,g}×"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A Markdown table, each row as soon as it is measured, and then the machine."""
    print(f"| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
    print(f"\n{machine()}")
