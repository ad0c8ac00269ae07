"""`nearfit demo`: the two classic exercises."""

import io
import runpy
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from nearfit.cli.io import output
from nearfit.cli.terminal import console, progress
from nearfit.cli.terminal.help import option, shipped

_PICTURE = Path("nearfit-demo.png")


def _run_example(name: str) -> dict[str, Any]:
    """Run a script in examples/, and return its variables."""
    return runpy.run_path(str(shipped(f"examples/{name}")))


def demo(
    report: Annotated[Path | None, option("FILE", "Write the text here.", "-o", "--output")] = None,
    plot: Annotated[Path | None, option("FILE", f"Draw here, instead of {_PICTURE}.")] = None,
) -> None:
    """Show two classic exercises: the nearest point, and overfitting."""
    output.check_targets(None, plot, report)
    with progress.working("Running the demo"), redirect_stdout(io.StringIO()) as text:
        print("1. THE NEAREST POINT\n")
        _run_example("nearest_point.py")
        print("\n2. OVERFITTING\n")
        figure = _run_example("overfitting.py")["figure"]
    output.write_text(text.getvalue(), report)
    try:
        output.write_plot(lambda: figure, plot or _PICTURE)
    except OSError as error:
        if plot:
            raise
        console.note(
            f"no picture, since {_PICTURE}: {error.strerror}; --plot FILE puts it elsewhere"
        )
    else:
        console.note(f"the picture is in {plot or _PICTURE}")
