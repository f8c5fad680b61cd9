"""A whole sweep of the Gaussian's Figure 3a grid at 16 seeds, on one core, against JAX.

All take turns for five rounds. Each gets the median of three runs, in its best round. The last row
computes nothing: it creates and syncs the files and folders of that sweep's store, with the
plainest system calls. Set TMPDIR to choose the disk. The peer needs the `bench` extra.
"""

import math
import os
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

from support import harness
from support.harness import Seconds, ratio

HEADER = ("Sweep of 480 runs", "CPU time", "Wall time", "JAX", "Against JAX", "In wall time")
ROUNDS, REPEATS = 5, 3


def copier(store: Path) -> Callable[[Path], None]:
    """What writes a durable copy of a store into a folder."""
    paths = sorted(store.rglob("*"))
    tree = {str(p.relative_to(store)): p.read_bytes() if p.is_file() else None for p in paths}

    def copy(target: Path) -> None:
        top = os.open(target, os.O_RDONLY)
        for name, contents in tree.items():
            if contents is None:
                os.mkdir(name, dir_fd=top)
            else:
                os.write(file := os.open(name, os.O_WRONLY | os.O_CREAT, dir_fd=top), contents)
                os.close(file)
        for name in [*tree, "."]:
            os.fsync(entry := os.open(name, os.O_RDONLY, dir_fd=top))
            os.close(entry)
        os.close(top)

    return copy


def main() -> None:
    tiny = harness.parser(__doc__).parse_args().tiny
    harness.pin_to_one_core()
    from support.workloads import gaussian

    workload = gaussian("", 16, 2000)

    def once(work: Callable[[Path], object]) -> Seconds:
        # Another job comes between, so that nothing that was worked out for this one is kept.
        harness.median_time(workload.shrunk().sweep, repeats=1)
        return harness.median_time(work, repeats=1)

    with tempfile.TemporaryDirectory() as folder:
        workload.sweep(Path(folder))
        ways = {
            "Results in memory": lambda _: workload.sweep(None),
            "Into a store on disk": workload.sweep,
            "That store's files alone": copier(Path(folder, "run.zarr")),
        }
    ours, theirs = {title: [] for title in ways}, []
    for _ in range(1 if tiny else ROUNDS):
        for title, work in ways.items():
            runs = [once(work) for _ in range(1 if tiny else REPEATS)]
            ours[title].append(tuple(map(statistics.median, zip(*runs, strict=True))))
        for size in () if tiny else workload.jax_sizes:
            found = harness.run_peer("jax_peer.py", workload.peer, *size)
            steps = found["ns_per_step"], found["wall_ns_per_step"]
            theirs.append(tuple(1e-9 * workload.steps * step for step in steps))
    jax = harness.best(theirs or [(math.nan, math.nan)])

    def row(title: str) -> list[str]:
        cpu, wall = harness.best(ours[title])
        times = (f"{1e3 * seconds:.1f} ms" for seconds in (cpu, wall, jax.cpu))
        return [title, *times, ratio(jax.cpu, cpu), ratio(jax.wall, wall)]

    harness.print_table(HEADER, map(row, ways))


if __name__ == "__main__":
    main()
