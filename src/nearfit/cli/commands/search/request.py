"""The options of `nearfit nearest`, and its help."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from typer.core import TyperCommand

from nearfit.cli.commands.options import Output, Plot
from nearfit.cli.io import output
from nearfit.cli.terminal.help import argument, flag, option
from nearfit.core.errors import InputError

EXAMPLES = (
    "nearest shops.csv homes.csv --on lat,lon --metric great_circle -k 3",
    "nearest quotes.csv trades.csv --on time --by ticker --direction backward -k 1 --within 2s",
    "nearest controls.csv treated.csv --on score --unique --within 0.02",
    "nearest points.csv --to 1,2,3 -k 5",
    "nearest points.npy --within 0.5 -o pairs.parquet",
    "nearest words.txt --metric levenshtein --to recieve",
    "nearest events.csv --on x,y,time --metric mine.py:distance",
)
_WHICH = "Conditions"


class NearestCommand(TyperCommand):
    """Lists the named metrics only when its own help is shown, since that loads Numba."""

    def format_help(self, *arguments: Any) -> None:
        from nearfit.neighbours.metrics.lookup import NAMED

        names = [name + (f" ({kind.unit})" if kind.unit else "") for name, kind in NAMED.items()]
        metric: Any = next(each for each in self.params if each.name == "metric")
        metric.help = (
            f"{', '.join(sorted(names))}, or a function f(query, point) as FILE.py:NAME. By "
            "default, euclidean."
        )
        super().format_help(*arguments)


@dataclass
class NearestOptions:
    """The command's options."""

    points: Annotated[
        str, argument("POINTS", "The rows to search, a saved index, or - for standard input.")
    ]
    queries: Annotated[
        str | None, argument("QUERIES", "The rows to search from. By default, each point.")
    ] = None
    on: Annotated[
        list[str] | None, option("COLS", "The coordinates. By default, all numbers.", "--on")
    ] = None
    query_on: Annotated[
        list[str] | None, option("COLS", "The queries' coordinates, if named otherwise.")
    ] = None
    to: Annotated[list[str] | None, option("X,Y,...", "A query, in place of a file.", "--to")] = (
        None
    )
    k: Annotated[int | None, option("N", "How many neighbours: 1.", "-k")] = None
    within: Annotated[
        str | None,
        option("R", "All this close, or the nearest k of them. For times, as in 2s.", "--within"),
    ] = None
    ties: Annotated[
        Literal["first", "all"], option("WHICH", "Of rows tied for last place: first or all.")
    ] = "first"
    other: Annotated[
        str | None, option("COL", "Only points whose label here is not the query's.", panel=_WHICH)
    ] = None
    by: Annotated[
        list[str] | None,
        option("COLS", "Only points whose labels here are the query's.", "--by", panel=_WHICH),
    ] = None
    query_by: Annotated[
        list[str] | None, option("COLS", "The queries' labels, if named otherwise.", panel=_WHICH)
    ] = None
    query_where: Annotated[
        list[str] | None,
        option("TEST", "Only such queries; --where is then for the points alone.", panel=_WHICH),
    ] = None
    valid: Annotated[
        str | None,
        option("START,STOP", "Only points that are open --at the query's time.", panel=_WHICH),
    ] = None
    at: Annotated[
        str | None, option("COL", "The queries' times, or one time for all.", "--at", panel=_WHICH)
    ] = None
    direction: Annotated[
        Literal["nearest", "backward", "forward"],
        option(
            "WAY", "On one column: nearest, backward (up to the query) or forward.", panel=_WHICH
        ),
    ] = "nearest"
    unique: Annotated[
        bool, flag("--unique", "Use each point once, nearest pairs first.", panel=_WHICH)
    ] = False
    metric: Annotated[str | None, option("NAME", "The distance.", panel="Distance")] = None
    p: Annotated[float | None, option("P", "minkowski's power.", "-p", "--p", panel="Distance")] = (
        None
    )
    box: Annotated[
        str | None, option("L,...", "The sides of a periodic box.", panel="Distance")
    ] = None
    metric_option: Annotated[
        list[str] | None,
        option(
            "NAME=VALUE", "An option of the metric, such as w=1,2 or w=x:1,y:2.", panel="Distance"
        ),
    ] = None
    drop_missing: Annotated[
        bool,
        flag(
            "--drop-missing",
            "Drop rows with gaps, even if the metric takes them.",
            panel="Distance",
        ),
    ] = False
    triangle: Annotated[
        bool, flag("--triangle", "Your function obeys the triangle inequality.", panel="Distance")
    ] = False
    keep: Annotated[
        list[str] | None,
        option("COLS", "Write only these columns of the files; '' for none.", panel="Output"),
    ] = None
    output: Output = None
    plot: Plot = None

    def __post_init__(self) -> None:
        output.check_targets(self.output, self.plot, inputs=[self.points, self.queries])
        if self.to and self.queries:
            raise InputError("give a file of queries or --to, not both")
        if self.query_on and not self.queries:
            raise InputError("--query-on names columns of QUERIES; give that file too")
        if self.query_where and not self.queries:
            raise InputError("--query-where selects rows of QUERIES; give that file too")
        if self.points == self.queries == "-":
            raise InputError("only one of POINTS and QUERIES can be standard input")
        if (self.other or self.by) and self.to:
            flag = "--other" if self.other else "--by"
            raise InputError(f"{flag} needs the queries' labels; give a file in place of --to")
        if self.query_by and not (self.queries and self.by):
            raise InputError("--query-by names columns of QUERIES; give that file and --by too")
        if bool(self.valid) != bool(self.at):
            raise InputError(
                "--valid says when points are open and --at when queries ask; give both"
            )
        if self.triangle and ":" not in (self.metric or ""):
            raise InputError("--triangle is for your own function, as in --metric FILE.py:NAME")
        if self.metric_option and ":" in (self.metric or ""):
            raise InputError(
                "--metric-option is for named metrics; set your function's in its file"
            )
