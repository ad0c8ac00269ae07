"""`nearfit demo`: the two classic exercises."""

import io
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from nearfit.cli import console, output, progress
from nearfit.cli.options import option

_PICTURE = Path("nearfit-demo.png")


def demo(
    report: Annotated[Path | None, option("FILE", "Write the text here.", "-o", "--output")] = None,
    plot: Annotated[Path | None, option("FILE", f"Draw here, instead of {_PICTURE}.")] = None,
) -> None:
    """Show two classic exercises: the nearest point, and overfitting."""
    from nearfit.cli.exercises import nearest_point, overfitting

    output.check_targets(None, plot, report)
    with progress.working("Running the demo"), redirect_stdout(io.StringIO()) as text:
        print("1. THE NEAREST POINT\n")
        nearest_point.main()
        print("\n2. OVERFITTING\n")
        figure = overfitting.main()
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
