"""Wall time and peak memory of `driftbatch reproduce` on all cores.

It runs twice, each time into a new folder: first with an empty cache of compiled code, and then
with the cache that the first run left.
"""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from support import harness

HEADER = ("Compile cache", "Wall time", "CPU time", "Peak resident memory")
TINY = ("liang-1",)


def measure(names: Sequence[str], cache: Path, out: Path) -> list[str]:
    command = [sys.executable, "-m", "driftbatch", "reproduce", *names, "--out", str(out)]
    # The workers are threads, so this one process's peak is the whole command's.
    seconds, peak, _ = harness.run_measured(command, DRIFTBATCH_CACHE_DIR=str(cache))
    return [f"{seconds.wall:.1f} s", f"{seconds.cpu:.1f} s", f"{peak:,.0f} MiB"]


def main() -> None:
    tiny = harness.parser(__doc__).parse_args().tiny
    names, states = (TINY, ["Cold"]) if tiny else ((), ["Cold", "Warm"])
    with tempfile.TemporaryDirectory() as folder:
        cache = Path(folder, "cache")
        rows = ([state, *measure(names, cache, Path(folder, state))] for state in states)
        harness.print_table(HEADER, rows)


if __name__ == "__main__":
    main()
