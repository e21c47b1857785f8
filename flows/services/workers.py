"""Worker processes on this machine. Each task that fits a member hands its work to one."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing import forkserver
from threading import Thread

_idle: list[ProcessPoolExecutor] = []
_state = {"open": False}


@contextmanager
def workers() -> Iterator[None]:
    """Start importing the library in the process that workers are forked from, and end them all afterwards."""
    forkserver.set_forkserver_preload(["csiloc_flows.orchestration.steps", "scipy.special"])
    forkserver.ensure_running()
    _state["open"] = True
    try:
        yield
    finally:
        stop()


def stop() -> None:
    """End all work at once. What a step has half written is never taken as done."""
    _state["open"] = False
    for process in multiprocessing.active_children():
        process.kill()
    while _idle:
        _idle.pop().shutdown()


def call(step: Callable[[], None]) -> None:
    """Run a step in an idle worker or a new one. Each is a pool of its own, so that its death harms no other."""
    _check_open()
    try:
        worker = _idle.pop()
    except IndexError:
        worker = ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"), initializer=_prepare)
    try:
        worker.submit(step).result()
    except BrokenProcessPool:
        worker.shutdown()
        _check_open()
        raise
    _idle.append(worker)


def _check_open() -> None:
    if not _state["open"]:
        raise InterruptedError("The run was stopped.") from None


def _prepare() -> None:
    """Leave Ctrl-C to the parent, and end when it does, however it does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def end_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    Thread(target=end_with_parent, daemon=True).start()
