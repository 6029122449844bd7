"""Runs the engine beside the interpreter, which shows progress and listens for Ctrl-C."""

import logging
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

from cellwarp import _core

T = TypeVar("T")

POLL_SECONDS = 0.05
SECONDS_BEFORE_A_BAR = 0.5

logger = logging.getLogger("cellwarp")


class _Display:
    """Notices go to the logger. A bar appears in a notebook or on a terminal, for a slow call."""

    def __init__(self, monitor: _core.Monitor, reword: Callable[[str], str], quiet: bool) -> None:
        self._monitor = monitor
        self._reword = reword
        self._quiet = quiet
        self._start = time.monotonic()
        self._bar: Any = None

    def update(self) -> None:
        stage, done, total, notices = self._monitor.take_news()
        if self._quiet:
            return
        for notice in notices:
            logger.warning("%s", self._reword(notice))
        if total > 0 and time.monotonic() - self._start > SECONDS_BEFORE_A_BAR:
            self._show(stage, done, total)

    def _show(self, stage: str, done: int, total: int) -> None:
        if self._bar is None:
            from tqdm.auto import tqdm

            # None hides the bar unless standard error is a terminal, which a notebook's is not.
            hidden = False if "ipykernel" in sys.modules else None
            self._bar = tqdm(desc=stage, total=total, leave=False, disable=hidden)
        if done < self._bar.n or total != self._bar.total:
            self._bar.reset(total)
        self._bar.set_description_str(stage, refresh=False)
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def run_monitored(
    work: Callable[[_core.Monitor], T], *, reword: Callable[[str], str] = str, quiet: bool = False
) -> T:
    """Calls `work` on another thread, since only a main thread that runs Python sees signals."""
    monitor = _core.Monitor()
    display = _Display(monitor, reword, quiet)
    with ThreadPoolExecutor(max_workers=1, thread_name_prefix="cellwarp") as pool:
        try:
            future = pool.submit(work, monitor)
            while wait([future], POLL_SECONDS).not_done:
                display.update()
            display.update()
        except BaseException:
            monitor.cancel()
            raise
        finally:
            display.close()
    return future.result()
