"""Peak memory and CPU time of `ds.drift` and `driftbatch report` on stores of 10⁷ cells.

Each store is a real run of `gaussian_feedback`, at short horizons, and takes about 1 GB of disk.
Each row is a new process that opens it, so the peak includes Python and the imports. Fewer seeds
mean more points, and so a larger result.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from support import harness

HEADER = ("Seeds × points", "Call", "CPU time", "Peak resident memory")
CALLS = (
    'means("prequential_gap")',
    "means()",
    "bound()",
    "regimes()",
    'fit_power_law("sampling_gap")',
    'fit_budget("drift_penalty")',
    'compare("trajectory_risk", "horizon", tune="gamma")',
)
#: Seeds, and the labels of each of two axes. There are four horizons.
SHAPES, TINY = ((100, 50), (1000, 50), (10, 500)), ((3, 2),)
FEWER = 10**6  #: A store of so many cells gets only a report, to show how its memory grows.
JOB = """
experiment = "gaussian_feedback"
[grid]
seed = {{ count = {seeds} }}
horizon = [4, 8, 16, 32]
exo_per_step = {{ start = 0.0, stop = 0.2, count = {side} }}
gamma = {{ start = 0.0, stop = 0.2, count = {side} }}
"""


def rows(seeds: int, side: int, tiny: bool) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        job, store, page = (Path(folder, name) for name in ("job.toml", "run.zarr", "run.html"))
        job.write_text(JOB.format(seeds=seeds, side=side))
        harness.run_measured([sys.executable, "-m", "driftbatch", "run", job, "--out", store])
        opened = f"import driftbatch; driftbatch.open({str(store)!r})"
        commands = {f"`{call}`": ["-c", f"{opened}.drift.{call}"] for call in CALLS}
        commands = commands if seeds * side**2 * 4 > FEWER or tiny else {}
        commands["`driftbatch report`"] = ["-m", "driftbatch", "report", store, "--out", page]
        for title, arguments in list(commands.items())[: 1 if tiny else None]:
            seconds, peak, _ = harness.run_measured([sys.executable, *arguments])
            yield [
                f"{seeds:,} × {4 * side**2:,}",
                title,
                f"{seconds.cpu:.1f} s",
                f"{peak:,.0f} MiB",
            ]


def main() -> None:
    tiny = harness.parser(__doc__).parse_args().tiny
    shapes = TINY if tiny else SHAPES
    harness.print_table(HEADER, (row for shape in shapes for row in rows(*shape, tiny)))


if __name__ == "__main__":
    main()
