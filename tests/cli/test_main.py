"""How the command behaves as a process. Only these tests start one."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest

import nearfit as nf
from nearfit.cli.commands import fit, smooth
from nearfit.cli.commands.search import request

COMMAND = [sys.executable, "-m", "nearfit"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals, limits and terminals")


def start(words, **options):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*COMMAND, *words.split()], **streams | options)


def hear_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a test run in the background ignores it


@pytest.fixture
def line(save):
    return save("".join(f"{x},{2 * x}\n" for x in range(20_000)))


@pytest.mark.parametrize("words", ["--help", "fit --help", "--version"])
def test_help_loads_no_numba(words):
    script = (
        f"import sys; from nearfit.cli.main import run; run({words.split()}); print(*sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script]).decode().split()
    assert "typer" in printed and not {"numba", "matplotlib", "scipy"} & set(printed)


def test_reading_loads_no_numba(save):
    """It runs while another thread imports Numba."""
    script = """
import sys
from nearfit.cli.commands import fit, smooth
from nearfit.cli.commands.search import request
from nearfit.cli.commands.search.columns import ColumnChoice
from nearfit.cli.commands.search.conditions import ConditionChoice
from nearfit.cli.commands.search.points import read_point_tables
from nearfit.cli.io.dialect import Dialect
chosen = ColumnChoice(["t,x"], None, ConditionChoice("g"), None, None)
read_point_tables("data.csv", None, None, chosen, Dialect())
assert "numba" not in sys.modules
"""
    save("t,x,g\n2024-01-01,1,a\n")
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_python_m_nearfit_is_the_command(nearfit):
    assert subprocess.check_output([*COMMAND, "--help"]).decode() == nearfit("--help").out


def test_help_says_where_the_manual_is(nearfit):
    path = "".join(line.strip() for line in nearfit("--help").out.split("starts at")[1].split("\n"))
    assert Path(path).read_text("utf-8").startswith("# nearfit")


def test_help_has_examples_whose_options_exist(nearfit):
    assert nearfit("--version").out == f"nearfit {nf.__version__}\n"
    assert "nearfit demo" in nearfit("").out
    for module in request, fit, smooth:
        assert "Examples" in nearfit(module.EXAMPLES[0].split()[0], "-h").out
        for example in module.EXAMPLES:
            assert re.search("No such file|a file that exists", nearfit(example).error)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fitt", "fitt"),
        ("fit data.csv -x 1", "'-y'"),
        ("fit data.csv -x 1 -y 2 --degre 1", "--degree"),
        ("nearest data.csv -k many", "'-k'"),
        ("nearest absent.csv", "absent.csv: No such file"),
        ("nearest .", "Is a directory"),
        ("nearest data.csv -o out.ods", "end its name in .csv"),
        ("nearest data.csv --plot out.jpg", ".png .svg .pdf"),
        ("nearest data.csv -o absent/out.csv", "no folder absent"),
        ("nearest data.csv -o ./data.csv", "also to be read"),
        ("fit data.csv -x 1 -y 2 -d 1 --json -o data.csv", "also to be read"),
        ("smooth data.csv -x 1 -y 2 -o out.csv --save out.csv", "also to be written"),
        ("nearest data.csv --encoding klingon", "--encoding"),
        ("nearest data.csv --sep ab", "--sep"),
        ("fit data.csv -x 1 -y 2 -d 1 --at 1 --at-sigma 2", "--at-sigma describes a new row"),
        ("smooth data.csv -x 1 -y 2 --at-weight 2", "add --interval prediction"),
    ],
)
def test_mistakes_get_one_line(nearfit, line, words, message):
    assert message in nearfit(words).error


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fit -x x -y y --max-error -1", "--max-error must"),
        ("fit -x x -y y -d auto --max-degree -1", "--max-degree must"),
        ("fit -x x -y y --terms 0,1 --no-intercept", "which --no-intercept leaves"),
        ("fit -x x -y y -d 1 --sigma y --at 1 --interval prediction", "give --at-sigma for"),
        ("nearest --within -1", "--within is -1"),
        ("nearest --within -1 -k 1", "--within is -1"),
        ("nearest -p 3", "--p goes with"),
        ("nearest --box 9 --metric cosine", "--box goes with"),
        ("nearest --on x --metric m.py:f --triangle", "--triangle"),
        ("nearest --metric mahalanobis", "drop it ["),
    ],
)
def test_the_librarys_errors_speak_of_options(nearfit, save, words, message):
    save("def f(u, v):\n    return (u[0] - v[0]) ** 2", "m.py")
    assert message in nearfit(words, save("x,y\n1,2\n2,4\n3,6\n9,18\n")).error


def test_a_files_name_is_not_taken_for_an_argument(nearfit):
    assert "nearfit: max_error.csv: No such" in nearfit("fit max_error.csv -x 1 -y 2 -d 1").error


def test_an_error_keeps_the_notes_that_explain_it(nearfit, save):
    error = nearfit("fit -x x -y y -d 1", save("x,y\n1,2\n2,\n3,NA\n")).error
    assert "dropped 2 of 3 rows" in error


def test_help_lists_each_named_metric(nearfit, monkeypatch):
    from nearfit.neighbours.metrics.lookup import NAMED

    monkeypatch.setitem(NAMED, "brand_new", NAMED["euclidean"])
    shown = nearfit("nearest --help").out
    assert all(name in shown for name in NAMED)


@posix
@pytest.mark.parametrize("mode", ["ab", "r+b"])
def test_an_open_stream_is_continued_and_not_replaced(nearfit, save, tmp_path, mode):
    with (tmp_path / save("earlier\n", "log")).open(mode) as log:
        log.seek(0, os.SEEK_END)
        (tmp_path / "link").symlink_to(f"/dev/fd/{log.fileno()}")  # as /dev/stdout is
        nearfit("nearest -o link", save("x\n1\n2\n"))
        log.write(b"later\n")
    lines = (tmp_path / "log").read_text().splitlines()
    assert (lines[0], lines[1][:9], lines[4]) == ("earlier", "query_row", "later")


def test_a_crash_is_no_success():
    script = "from nearfit.cli import main; main.run = lambda _: 1 / 0; main.main()"
    process = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert process.returncode == 1 and b"ZeroDivisionError" in process.stderr


def test_an_error_leaves_an_earlier_result_alone(nearfit, save, tmp_path):
    save("earlier", "out.csv")
    assert "line 3" in nearfit("nearest -o out.csv", save("1\n2\noops\n4\n")).error
    assert (tmp_path / "out.csv").read_text() == "earlier"


def test_nested_columns_are_carried_as_json(nearfit):
    pl.DataFrame({"x": [1, 2], "tags": [["a"], []]}).write_parquet("data.parquet")
    assert nearfit("nearest data.parquet --to 0").rows[0]["tags"] == '["a"]'


def test_a_terminal_gets_a_table_of_inert_text(nearfit, save, monkeypatch):
    monkeypatch.setattr("nearfit.cli.io.output.is_terminal", lambda path: True)
    path = save("x,[b]\n" + "".join(f"{x},\x1b[2J[red]\n" for x in range(300)))
    outcome = nearfit("nearest --to 0 -k 300", path)
    assert "[b]" in outcome.out and r"\x1b[2J[red]" in outcome.out and "\x1b" not in outcome.out
    assert "280 more rows" in outcome.err
    wide = save(
        "a" * 39 + "," + "b" * 39 + ",x\n" + "".join(f"u,v,{x}\n" for x in range(9)), "w.csv"
    )
    assert nearfit("smooth -x x -y x", wide).out.split("\n")[0].split()[-5:-2] == [
        "x",
        "fitted",
        "stderr",
    ]
    heading = nearfit("nearest --on x", wide).out.split()
    assert "a" * 39 in heading and "x" in heading
    assert "std. error" in nearfit("fit -x x -y x -d 1", path).out


@posix
def test_a_closed_pipe_is_quiet(line):
    with start(f"nearest {line}") as process:
        assert process.stdout.readline().startswith(b"query_row")
        process.stdout.close()
        assert (process.stderr.read().count(b"\n"), process.wait()) == (1, -signal.SIGPIPE)


@posix
@pytest.mark.parametrize("target", ["-o out.csv", "-o out.parquet", "--plot out.png"])
def test_a_full_disk_leaves_no_file(nearfit, line, tmp_path, target):
    import resource

    assert nearfit(f"nearest {line} {target}").status == 0
    (tmp_path / target.split()[1]).unlink()
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, before[1]))
    try:
        outcome = nearfit(f"nearest {line} {target}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert f"{target.split()[1]}: File too large" in outcome.error
    assert [path.name for path in tmp_path.iterdir()] == [line]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_behind_standard_output(save):
    full = os.open("/dev/full", os.O_WRONLY)
    with start("nearest " + save("x\n1\n2\n"), stdout=full) as process:
        assert process.stderr.read() == b"nearfit: the output: No space left on device\n"
    os.close(full)
    assert process.returncode == 2


def status_of(process):
    try:
        return process.wait(60)
    finally:
        process.kill()


SWALLOWS_CTRL_C = """
import os, signal, time
class Finalised:
    def __del__(self):
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.1)
once = [Finalised()]
def slow(u, v):
    once.clear()
    time.sleep(0.01)
    return 1.0
"""


@posix
def test_ctrl_c_is_not_lost_in_a_destructor(save):
    save(SWALLOWS_CTRL_C, "slow.py")
    points = save("".join(f"{x}\n" for x in range(500)))
    with start(f"nearest {points} --metric slow.py:slow", preexec_fn=hear_ctrl_c) as process:
        assert status_of(process) == 130


@posix
def test_a_signal_decides_the_status_whatever_its_exception_becomes():
    script = """
import signal
from nearfit.cli import main
def run(_):
    try:
        signal.raise_signal(signal.SIGTERM)
    finally:
        raise SystemError
main.run = run
main.main()
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (process.returncode, process.stderr) == (143, b"")


@posix
def test_a_terminal_sees_progress_and_ctrl_c_stops_the_work(save, tmp_path):
    import pty

    save("import time\ndef slow(u, v):\n    time.sleep(0.01)\n    return 1.0", "slow.py")
    ours, theirs = pty.openpty()
    points = save("".join(f"{x}\n" for x in range(500)))
    with start(
        f"nearest {points} --metric slow.py:slow -o out.csv",
        stderr=theirs,
        env=os.environ | {"TERM": "xterm"},
        preexec_fn=hear_ctrl_c,
    ) as process:
        os.close(theirs)
        shown = b""
        while not re.search(b"Searching|Compiling", shown):
            shown += os.read(ours, 1000)
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        assert status_of(process) == 130
    os.close(ours)
    assert not (tmp_path / "out.csv").exists()


@posix
def test_only_a_terminal_is_told_of_compiling(save, tmp_path):
    import pty

    words = "nearest " + save("1.5\n2.5\n4.5\n")
    cold = [
        os.environ | {"TERM": "xterm", "NUMBA_CACHE_DIR": str(tmp_path / each)} for each in "ab"
    ]
    ours, theirs = pty.openpty()
    with start(words, stderr=theirs, env=cold[0]) as seen, start(words, env=cold[1]) as piped:
        os.close(theirs)
        shown = b""
        while b"Compiling" not in shown:
            shown += (more := os.read(ours, 1000))
            assert more
        seen.kill()
        assert b"ompiling" not in b"".join(piped.communicate())
        assert piped.returncode == 0
    os.close(ours)


@posix
def test_ctrl_c_stops_the_wait_for_input():
    with start("nearest -", stdin=subprocess.PIPE, preexec_fn=hear_ctrl_c) as process:
        process.stdin.write(b"1\n" * 50_000)  # more than a pipe holds, so it is being read
        process.stdin.flush()
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read()) == (130, b"")


def test_the_demo(nearfit, tmp_path):
    outcome = nearfit("demo")
    assert outcome.out.count("Nearest: row") == 2 and "degree 9:" in outcome.out
    assert (tmp_path / "nearfit-demo.png").read_bytes().startswith(b"\x89PNG")
    assert nearfit("demo -o demo.txt --plot demo.pdf").out == ""
    assert (tmp_path / "demo.txt").read_text() == outcome.out
    assert (tmp_path / "demo.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("words", "picture", "start"),
    [
        ("nearest --on x,y", "p.png", b"\x89PNG"),
        ("fit -x x -y y -d 1 --by g", "p.SVG", b"<?xml"),
        ("fit -x x -y y --compare", "p.pdf", b"%PDF"),
        ("smooth -x x -y y --by g", "p.pdf", b"%PDF"),
    ],
)
def test_every_command_draws(nearfit, save, tmp_path, words, picture, start):
    path = save("x,y,g\n" + "".join(f"{x},{x * x % 7},{x % 2}\n" for x in range(30)))
    assert nearfit(words, path, "--plot", picture).rows
    assert (tmp_path / picture).read_bytes().startswith(start)
