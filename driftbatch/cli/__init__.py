"""The `driftbatch` command. It parses, calls the library and prints.

Commands import the library when they run, so that `--help` needs neither Numba nor xarray.
"""

import gc
import io
import os
import sys
from typing import Annotated

import typer

import driftbatch
from driftbatch.cli.catalogue import list_
from driftbatch.cli.measure import measure
from driftbatch.cli.output import complain
from driftbatch.cli.plan import plan
from driftbatch.cli.report import report
from driftbatch.cli.reproduce import reproduce
from driftbatch.cli.run import run
from driftbatch.cli.status import status
from driftbatch.cli.submit import cancel, submit
from driftbatch.cli.verify import verify
from driftbatch.system import refuse_windows

INTERRUPTED = 130
#: Between collections. At Python's 700, they take a tenth of the time of imports and of figures.
YOUNG_OBJECTS = 20_000

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(reproduce)
app.command()(run)
app.command()(plan)
app.command()(submit)
app.command()(status)
app.command()(cancel)
app.command()(verify)
app.command()(report)
app.command()(measure)
app.command("list")(list_)


@app.callback(invoke_without_command=True)
def _top(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Run grids of learning-under-drift experiments, and measure drift in data.

    Exit status: 0 done, 1 failed or damaged cells, 2 bad input.
    """
    if version:
        print(f"driftbatch {driftbatch.__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())
    else:
        refuse_windows()


def invoke(arguments: list[str]) -> int:
    """Run a command line and return its exit status."""
    try:
        return app(arguments, prog_name="driftbatch", standalone_mode=False) or 0
    except typer.TyperException as error:
        complain(error.format_message())
        return 2
    except driftbatch.InputError as error:
        complain(str(error))
        return 2
    except OSError as error:
        complain(str(error))
        return 1


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Users' text need not fit the locale.
        encoding = "utf-8" if sys.stdout.encoding == "ascii" else None  # No locale was chosen.
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    gc.set_threshold(YOUNG_OBJECTS)
    code = invoke(sys.argv[1:])
    if code == INTERRUPTED:
        resume = " Finished cells are stored; run the same command to resume."
        complain("interrupted." + ("" if sys.argv[1:2] in (["measure"], ["report"]) else resume))
        sys.stdout.flush()
        os._exit(code)  # A normal exit would wait for the kernels that are still running.
    gc.freeze()  # Collecting Numba's objects at exit would take a tenth of a short command.
    sys.exit(code)
