"""The commands and their help. Nothing here loads Numba."""

from typing import Annotated

import typer

from nearfit import __version__
from nearfit.cli.commands import compile, demo, fit, nearest, smooth
from nearfit.cli.commands.options import command
from nearfit.cli.commands.search import request
from nearfit.cli.terminal.help import examples, shipped

_EXAMPLES = examples("demo", request.EXAMPLES[0], fit.EXAMPLES[0], smooth.EXAMPLES[0])
_MANUAL = shipped("README.md", "manual")

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=f"{_EXAMPLES}\n\nThe manual starts at {_MANUAL}",
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"nearfit {__version__}")
        raise typer.Exit


@app.callback()
def nearfit(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, metavar=" ", help="Show the version."),
    ] = False,
) -> None:
    """Exact nearest neighbours, polynomial fits and LOESS, on files as they are."""


app.command()(demo.demo)
app.command(cls=request.NearestCommand, epilog=examples(*request.EXAMPLES))(
    command(nearest.nearest)
)
app.command(epilog=examples(*fit.EXAMPLES))(command(fit.fit))
app.command(epilog=examples(*smooth.EXAMPLES))(command(smooth.smooth))
app.command("compile", epilog=examples(*compile.EXAMPLES))(compile.compile_ahead)
