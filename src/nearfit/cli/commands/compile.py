"""`nearfit compile`: filling the compile cache ahead of use, on every core."""

import os
import sys
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress
from pathlib import Path
from subprocess import PIPE, Popen
from tempfile import TemporaryFile
from typing import Annotated, Any

from nearfit.cli import warmup
from nearfit.cli.io import output
from nearfit.cli.terminal import console, progress
from nearfit.cli.terminal.help import argument, option
from nearfit.core.errors import InputError
from nearfit.core.inputs.checks import one_of, whole_number
from nearfit.core.threads import thread_count, within_cpu_quota

EXAMPLES = ("compile", "compile fit smooth")

_KINDS = ("nearest", "fit", "smooth")


def compile_ahead(
    kinds: Annotated[
        list[str] | None, argument("[KIND]...", "nearest, fit or smooth. By default, all.")
    ] = None,
    processes: Annotated[
        int | None, option("N", "How many compile at once: one for each core.")
    ] = None,
) -> None:
    """Compile the usual jobs now, so that none has to on first use."""
    from nearfit.core.jit.cache import cache_folder

    chosen = tuple(one_of(kind, "KIND", _KINDS) for kind in kinds or _KINDS)
    jobs = [name for name in warmup.JOBS if name.startswith(chosen)]
    cores = int(within_cpu_quota(thread_count(None)))
    count = cores if processes is None else whole_number(processes, "--processes", least=1)
    _refuse_unwritable(folder := cache_folder())
    with progress.showing("Compiling for this machine") as show:
        _run_all(jobs, min(count, len(jobs)), show)
    _refuse_unwritable(folder)  # the disk may have filled up, which a job takes in silence
    output.write_text(f"Compiled {console.counted(len(jobs), 'job')} into {folder}", None)


def _refuse_unwritable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryFile(dir=folder) as file:
            file.write(bytes(1 << 20))  # more than any kernel takes
    except OSError as error:
        raise InputError(
            f"the cache in {folder} cannot be written ({error.strerror}); set NUMBA_CACHE_DIR to a "
            "folder that can be, here and wherever nearfit runs"
        ) from None


def _run_all(jobs: list[str], processes: int, show: Callable[[float], None]) -> None:
    """Numba compiles one function at a time, so each core needs a process."""
    waiting, done = deque(jobs), []

    def feed(worker: Any, errors: Any) -> None:
        with suppress(IndexError):
            while job := waiting.popleft():
                worker.stdin.write(f"{job}\n".encode())
                if not worker.stdout.readline():
                    raise _failure(job, worker.wait(), errors)
                done.append(job)
                show(len(done) / len(jobs))

    command = [sys.executable, "-P", "-m", warmup.__name__]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with ThreadPoolExecutor(processes) as pool, ExitStack() as stack:
        feeders = []
        for _ in range(processes):
            errors = stack.enter_context(TemporaryFile())
            worker = Popen(command, bufsize=0, stdin=PIPE, stdout=PIPE, stderr=errors, env=env)
            stack.enter_context(worker)
            stack.callback(worker.kill)  # it is idle, unless another has failed or Ctrl-C came
            feeders.append(pool.submit(feed, worker, errors))
        for feeder in as_completed(feeders):
            feeder.result()


def _failure(job: str, status: int, errors: Any) -> InputError:
    errors.seek(0)
    lines = errors.read().decode(errors="replace").splitlines()
    if status > 0 and lines:
        return InputError(f"the job {job!r} failed: {lines[-1]}")
    return InputError(
        f"the job {job!r} was stopped (status {status}); if memory ran out, pass --processes 1"
    )
