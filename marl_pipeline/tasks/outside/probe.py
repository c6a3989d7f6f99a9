"""Makes an outside environment once and takes a step in it, so that what cannot work is refused before training."""

import difflib
import time
import warnings
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import NamedTuple, TypeVar

from marl_pipeline.core.importing import import_source
from marl_pipeline.core.interfaces import Agent, Spaces, without_number
from marl_pipeline.core.metrics import Reduction
from marl_pipeline.tasks.outside.game import SEEDS, USUAL_METRICS, Game, Source, TimeStep
from marl_pipeline.tasks.outside.written_files import FileUse

TIMED_SECONDS = 0.5
T = TypeVar("T")


class Probe(NamedTuple):
    spaces: Spaces
    agents: tuple[Agent, ...]
    kinds: list[int]  # agents with the same spaces have the same
    has_ids: bool  # whether a flag for each agent ends the observation
    unread: list[str]  # parts of the observation
    frame_rate: float | None  # if it can be drawn
    max_steps: int | None  # at which we end an episode
    metrics: dict[str, Reduction]
    own_limit: int | None  # at which the environment says that it does
    modules: set[str]  # that define the environment
    written: list[str]  # the paths among its options to which it writes
    read: list[Path]  # the files in those that it may read


def remembered(find: Callable[[Source], T]) -> Callable[[Source], T]:
    """Until the task's settings or its code change."""
    known: dict[object, T] = {}

    @wraps(find)
    def recall(task: Source) -> T:
        sources = (part.name.rpartition(":")[0] for part in (task, *task.wrappers, *task.training_wrappers))
        modules = tuple(map(import_source, filter(None, sources)))  # other objects once their files are edited
        if (key := (modules, Path.cwd(), task.model_dump_json())) not in known:
            known[key] = find(task)
        return known[key]

    return recall


def probe(task: Source) -> Probe:
    try:
        return _try_out(task)
    except Exception as error:  # the environment is someone else's code, and may raise anything
        kind = "" if type(error) is ValueError else f"{type(error).__name__}: "
        raise ValueError(f"cannot use {task.name}: {kind}{str(error).rstrip('.')}") from error


@remembered
def _try_out(task: Source) -> Probe:
    source, files = task.name.rpartition(":")[0], FileUse(task.options)
    modules = {import_source(source).__name__} if source else set()
    # Training shows the warnings; each stage's check need not.
    with warnings.catch_warnings(action="ignore"), files.watching(), closing(Game(task, task.metrics or {})) as game:
        legal, env = game.reset(SEEDS - 1).legal, game.agents.env  # the largest seed that it will get
        now, reports = game.step(game.first_legal(legal)), game.reports
        spaces = replace(game.spaces, masked=game.has_masked or len({one.actions for one in game.own_spaces}) > 1)
        agents = tuple(
            Agent(str(name), without_number(str(name)), seat, replace(own, masked=game.has_masked))
            for seat, (name, own) in enumerate(zip(game.agents.names, game.own_spaces, strict=True))
        )
        metadata = getattr(env, "metadata", {})
        frame_rate = (metadata.get("render_fps") or 10) if "rgb_array" in metadata.get("render_modes", ()) else None
        if files.names_any():
            _finish_episode(game, now)
    seen = {str(key) for report in reports.values() for key, value in report.info.items() if value is not None}
    for name in set(task.metrics or ()) - seen:  # it may yet come with the episode's end
        if close := difflib.get_close_matches(name, seen - set(task.metrics or ()), 1, cutoff=0.8):
            raise ValueError(f"its info has {close[0]}, but not {name}")
    while env is not None:  # through its wrappers
        modules |= {kind.__module__ for kind in type(env).__mro__}
        env = vars(env).get("env")
    usual = {name: how for name, how in USUAL_METRICS.items() if name in seen}
    metrics = usual if task.metrics is None else task.metrics
    observed = spaces, agents, game.kinds, bool(game.ids), game.unread, frame_rate
    return Probe(*observed, game.max_steps, metrics, game.agents.own_limit, modules, *files.written_and_read())


def _finish_episode(game: Game, now: TimeStep) -> None:
    """Most environments write their logs as an episode ends, or as the next one starts."""
    deadline = time.perf_counter() + TIMED_SECONDS
    with suppress(Exception):  # the run will say where
        while not now.has_ended and time.perf_counter() < deadline:
            now = game.step(game.first_legal(now.legal))
        game.reset(SEEDS - 1)


def seconds_per_episode(task: Source) -> float:
    """If none ends while it is timed, an episode is taken to last 100 steps, or until its limit."""
    with warnings.catch_warnings(action="ignore"), closing(Game(task, {})) as game:
        start, steps, ended, now = time.perf_counter(), 0, 0, game.reset(0)
        with suppress(Exception):  # the run will say where
            while ended < 3 and (steps < 2 or time.perf_counter() - start < TIMED_SECONDS):
                now, steps = game.step(game.first_legal(now.legal)), steps + 1
                if now.has_ended:
                    now, ended = game.reset(0), ended + 1
        return (time.perf_counter() - start) / (ended or max(steps, 1) / max(min(game.max_steps or 100, 100), steps))
