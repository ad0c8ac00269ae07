import threading
import time

import pytest

from nearfit.core.threads import progress, run_chunks


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_results_come_in_order(threads):
    assert run_chunks(lambda a, b: (a, b), 10, 4, threads) == [(0, 4), (4, 8), (8, 10)]


def test_the_first_chunks_error_wins_and_the_rest_are_dropped():
    started = []

    def work(start, stop):
        started.append(start)
        time.sleep(0.05 if start == 0 else 0)
        raise ValueError(start)

    with pytest.raises(ValueError, match=r"^0$"):
        run_chunks(work, 1000, 1, 3)
    assert len(started) <= 3


def test_progress_is_reported_on_the_calling_thread():
    shares = []
    token = progress.set(lambda share: shares.append((share, threading.get_ident())))
    run_chunks(lambda a, b: None, 4, 1, 1)
    progress.reset(token)
    assert shares == [(share, threading.get_ident()) for share in (0.25, 0.5, 0.75, 1)]
