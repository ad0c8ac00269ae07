"""`nearfit demo`: the two classic exercises."""

import io
import runpy
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from nearfit.cli.io import output
from nearfit.cli.terminal import console, progress
from nearfit.cli.terminal.help import option

_PICTURE = Path("nearfit-demo.png")


def _run_example(name: str) -> dict[str, Any]:
    """The variables of a script in examples/, which a wheel holds inside the package."""
    package = Path(__file__).parents[2]
    home = package if (package / "examples").is_dir() else package.parents[1]
    return runpy.run_path(str(home / "examples" / name))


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
