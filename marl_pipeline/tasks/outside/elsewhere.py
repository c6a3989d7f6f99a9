"""A process of its own, for environments that cannot share one."""

import multiprocessing.util
import signal
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType
from typing import Any

from marl_pipeline.core import importing
from marl_pipeline.core.processes import exit_with_parent
from marl_pipeline.tasks.outside.game import Source
from marl_pipeline.tasks.settings import task_from

CLOSING_SECONDS = 5


class ProcessLost(Exception):
    """It died, gave no answer in time, or could not make the task."""


class Elsewhere:
    """Holds `make(task)` in a new process, and calls its methods."""

    def __init__(self, make: Callable[[Any], Any], task: Source) -> None:
        # Each is forked from a server that has the libraries loaded. Elsewhere than on Linux, forking is not safe.
        libraries = [name for name in task.modules() if _is_of_a_library(name)]
        multiprocessing.set_forkserver_preload([make.__module__, *libraries])
        starter: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
        self._line, far_end = starter.Pipe()
        self._process = starter.Process(target=_serve, args=(far_end, make, task.plain()))
        # The new process would run the user's script again, and needs nothing from it.
        script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            self._process.start()
        finally:
            sys.modules["__main__"] = script
        far_end.close()
        # Python waits for its processes as it exits, and this one only ends when its line is closed.
        self.close = multiprocessing.util.Finalize(self, _stop, (self._line, self._process), exitpriority=0)

    def send(self, method: str, *arguments: Any) -> None:
        with suppress(OSError):  # `receive` says why
            self._line.send((method, arguments))

    def receive(self, seconds: float | None = None) -> Any:
        try:
            if not self._line.poll(seconds):
                self._process.kill()
                raise ProcessLost("it hung")
            answer = self._line.recv()
        except (EOFError, OSError):
            self._process.join(CLOSING_SECONDS)
            raise ProcessLost(f"its process died with exit code {self._process.exitcode}") from None
        if isinstance(answer, Exception):
            raise answer
        return answer

    def call(self, method: str, seconds: float | None = None) -> Any:
        self.send(method)
        return self.receive(seconds)


def _is_of_a_library(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None)
    return bool(file and importing.is_installed(Path(file)))


def _stop(line: Connection, process: multiprocessing.Process) -> None:
    line.close()
    process.join(CLOSING_SECONDS)
    process.kill()
    process.join()


def _serve(line: Connection, make: Callable[[Any], Any], task_values: dict[str, Any]) -> None:
    exit_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then closes this
    warnings.simplefilter("ignore")  # or each of the processes would repeat them
    try:
        held = make(task_from(task_values))
    except ValueError as error:
        line.send(ProcessLost(f"it cannot be made in another process: {error}"))
        return
    with suppress(EOFError, OSError), importing.frozen():
        while True:
            method, arguments = line.recv()
            try:
                answer = getattr(held, method)(*arguments)
            except Exception as error:  # it is raised again at the other end
                answer = error
            line.send(answer)
    held.close()
