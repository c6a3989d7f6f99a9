"""Ctrl-C always stops a command, even if a library drops the KeyboardInterrupt, as pandas and NumPy now and then do."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

REPEAT_SECONDS = 0.25


@contextmanager
def repeating_interrupts() -> Iterator[None]:
    """For the whole program: an interrupt is raised again and again, except while one unwinds the block."""
    _treat_termination_as_interrupt()
    if sys.platform != "win32":  # which has no timer signal
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is signal.default_int_handler:
                signal.signal(number, _interrupt)
    try:
        yield
    finally:
        _repeat_every(0)


@contextmanager
def until_interrupted() -> Iterator[None]:
    """For a block whose normal end is Ctrl-C."""
    try:
        yield
    except KeyboardInterrupt:
        _repeat_every(0)


def _treat_termination_as_interrupt() -> None:
    """Make SIGTERM and a closed terminal unwind the program as Ctrl-C does, so that it cleans up."""
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:  # as under nohup
            signal.signal(getattr(signal, name), signal.default_int_handler)

    def interrupt_again(ignored: Any) -> None:
        """Python drops an interrupt that lands in a finaliser, and SQLAlchemy has many."""
        if ignored.exc_type is KeyboardInterrupt:
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGTERM)).start()
        else:
            sys.__unraisablehook__(ignored)

    sys.unraisablehook = interrupt_again


def _interrupt(number: int, frame: FrameType | None) -> None:
    signal.signal(signal.SIGALRM, _interrupt_if_dropped)
    _repeat_every(REPEAT_SECONDS)
    raise KeyboardInterrupt


def _interrupt_if_dropped(number: int, frame: FrameType | None) -> None:
    handled = sys.exception()
    while handled is not None:  # cleaning up may handle errors of its own
        if isinstance(handled, KeyboardInterrupt):
            return
        handled = handled.__context__
    _interrupt(number, frame)


def _repeat_every(seconds: float) -> None:
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
