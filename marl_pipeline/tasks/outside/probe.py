"""Makes an outside environment once and takes a step in it, so that what cannot work is refused before training."""

import difflib
import time
import warnings
from contextlib import closing, suppress
from dataclasses import replace
from typing import NamedTuple

from marl_pipeline.core.importing import import_source
from marl_pipeline.core.interfaces import Spaces
from marl_pipeline.core.metrics import Reduction
from marl_pipeline.tasks.outside.game import USUAL_METRICS, Game, Source

TIMED_SECONDS = 0.5


class Probe(NamedTuple):
    spaces: Spaces
    agents: int
    max_steps: int
    metrics: dict[str, Reduction]
    has_own_limit: bool
    modules: set[str]  # that define the environment


_known: dict[object, Probe] = {}


def probe(task: Source) -> Probe:
    source = task.name.rpartition(":")[0]
    try:
        module = import_source(source) if source else None  # another object once its file is edited
        if (key := (module, task.model_dump_json())) not in _known:
            _known[key] = _try_out(task, {module.__name__} if module else set())
    except Exception as error:  # the environment is someone else's code, and may raise anything
        kind = "" if type(error) is ValueError else f"{type(error).__name__}: "
        raise ValueError(f"cannot use {task.name}: {kind}{str(error).rstrip('.')}") from error
    return _known[key]


def _try_out(task: Source, modules: set[str]) -> Probe:
    with warnings.catch_warnings(action="ignore"):  # training shows them; each stage's check need not
        game = Game(task, task.metrics or {})
        with closing(game.agents.env) as env:
            legal = game.reset(0).legal
            game.step(game.first_legal(legal))
    seen = {str(key) for report in game.reports.values() for key, value in report.info.items() if value is not None}
    for name in set(task.metrics or ()) - seen:  # it may yet come with the episode's end
        if close := difflib.get_close_matches(name, seen - set(task.metrics or ()), 1, cutoff=0.8):
            raise ValueError(f"its info has {close[0]}, but not {name}")
    while env is not None:  # through its wrappers
        modules |= {kind.__module__ for kind in type(env).__mro__}
        env = vars(env).get("env")
    usual = {name: how for name, how in USUAL_METRICS.items() if name in seen}
    metrics = usual if task.metrics is None else task.metrics
    spaces = replace(game.spaces, masked=game.has_masked)
    return Probe(spaces, len(legal), game.max_steps, metrics, game.has_own_limit, modules)


def seconds_per_episode(task: Source) -> float:
    """If none ends while it is timed, an episode is taken to last 100 steps, or until its limit."""
    with warnings.catch_warnings(action="ignore"), closing((game := Game(task, {})).agents.env):
        start, steps, ended, now = time.perf_counter(), 0, 0, game.reset(0)
        with suppress(Exception):  # the run will say where
            while ended < 3 and (steps < 2 or time.perf_counter() - start < TIMED_SECONDS):
                now, steps = game.step(game.first_legal(now.legal)), steps + 1
                if now.terminated or now.truncated:
                    now, ended = game.reset(0), ended + 1
        return (time.perf_counter() - start) / (ended or max(steps, 1) / max(min(game.max_steps, 100), steps))
