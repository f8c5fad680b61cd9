"""Time for one step of one run on one core: driftbatch against JAX and against a per-step loop.

driftbatch runs through `sweep` into a new store in the temporary folder (set TMPDIR to choose the
disk); the peers keep their results in memory. Compilation is left out on both sides. driftbatch and
JAX take turns for three rounds, as a shared host can slow either for a while. Each gets its best
time, and JAX its best of several batch sizes. Times are CPU times unless the column says otherwise.
The peers need the `bench` and `torch` extras.
"""

import math
import os
from typing import TYPE_CHECKING

from support import harness
from support.harness import best, duration, ratio

if TYPE_CHECKING:
    from support.workloads import Workload

HEADER = ("Workload", "Runs", "driftbatch", "JAX", "Against JAX", "In wall time")
LOOP_HEADER = ("Per-step loop", "Against the loop")
ROUNDS = 3
#: What holds both compilers to AVX2.
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}


def measure(workload: "Workload", *, loop: bool, tiny: bool) -> list[str]:
    harness.median_time(workload.shrunk().sweep, repeats=1)  # Imports and compilation.
    ours, theirs, sizes = [], [], () if tiny else workload.jax_sizes
    for _ in range(1 if tiny else ROUNDS):
        ours.append(harness.median_time(workload.sweep, repeats=1))
        for size in sizes:
            found = harness.run_peer("jax_peer.py", workload.peer, *size)
            theirs.append((found["ns_per_step"], found["wall_ns_per_step"]))
    cpu, wall = (1e9 * seconds / workload.steps for seconds in best(ours))
    jax, jax_wall = best(theirs) if theirs else (math.nan, math.nan)
    row = [workload.title, f"{workload.runs:,}", duration(cpu), duration(jax)]
    row += [ratio(jax, cpu), ratio(jax_wall, wall)]
    if loop:
        skipped = tiny and workload.peer != "gaussian"
        step = (
            math.nan if skipped else harness.run_peer("loop_peer.py", workload.peer)["ns_per_step"]
        )
        row += [duration(step), ratio(step, cpu)]
    return row


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--table", choices=("papers", "shapes", "growth"), default="papers")
    parser.add_argument("--only", choices=("gaussian", "teacher", "recursion"), help="one model")
    parser.add_argument("--avx2", action="store_true", help="compile both sides without AVX-512")
    options = parser.parse_args()
    harness.pin_to_one_core()
    os.environ.update(AVX2 if options.avx2 else {})
    from support.workloads import TABLES

    loop, tiny = options.table == "papers" and not options.avx2, options.tiny
    chosen = [w for w in TABLES[options.table] if options.only in (None, w.peer)]
    rows = (measure(w.shrunk() if tiny else w, loop=loop, tiny=tiny) for w in chosen)
    harness.print_table(HEADER + LOOP_HEADER * loop, rows)


if __name__ == "__main__":
    main()
