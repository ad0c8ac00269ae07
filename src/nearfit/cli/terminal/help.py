"""What the help shows: options, arguments, examples, and where the manual is."""

from pathlib import Path
from typing import Any

import typer


def option(metavar: str, text: str, *names: str, panel: str | None = None) -> Any:
    """An option that takes a value. Its default belongs in the text, where it can be explained."""
    return typer.Option(
        *names, metavar=metavar, help=text, rich_help_panel=panel, show_default=False
    )


def flag(name: str, text: str, panel: str | None = None) -> Any:
    """An option that takes no value."""
    return option(" ", text, name, panel=panel)


def argument(metavar: str, text: str) -> Any:
    """An argument's declaration."""
    return typer.Argument(metavar=metavar, help=text, show_default=False)


def examples(*commands: str) -> str:
    """The end of a help page."""
    return "Examples:\n\n" + "\n".join(f"  nearfit {command}" for command in commands)


def shipped(name: str, folder_in_wheel: str = "") -> Path:
    """The path of a file of the repository, which a wheel holds inside the package."""
    package = Path(__file__).parents[2]
    in_wheel = package / folder_in_wheel / name
    return in_wheel if in_wheel.exists() else package.parents[1] / name
