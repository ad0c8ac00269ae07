"""Declaring options and arguments, as the help shows them."""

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
