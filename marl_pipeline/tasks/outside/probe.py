"""Makes an outside environment once and takes a step in it, so that what cannot work is refused before training."""

import warnings
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from marl_pipeline import plugins
from marl_pipeline.interfaces import Spaces
from marl_pipeline.tasks.outside.game import Game, info_keys
from marl_pipeline.tasks.outside.settings import OutsideTask, Reduction
from marl_pipeline.tasks.settings import is_registered_id

USUAL_METRICS: dict[str, Reduction] = {"crashed": "max", "is_success": "last"}


class Probe(NamedTuple):
    spaces: Spaces
    agents: int
    max_steps: int
    metrics: dict[str, Reduction]
    files: set[Path]  # the environment's source


_known: dict[object, Probe] = {}


def probe(task: OutsideTask) -> Probe:
    factory = plugins.load(task.name) if plugins.is_reference(task.name) and not is_registered_id(task.name) else None
    if (key := (factory, task.model_dump_json())) not in _known:
        try:
            _known[key] = _try_out(task, plugins.defining_files(factory) if factory else set())
        except Exception as error:  # the environment is someone else's code, and may raise anything
            kind = "" if type(error) is ValueError else f"{type(error).__name__}: "
            raise ValueError(f"cannot use {task.name}: {kind}{str(error).rstrip('.')}") from error
    return _known[key]


def _try_out(task: OutsideTask, files: set[Path]) -> Probe:
    with warnings.catch_warnings(action="ignore"):  # training shows them; each stage's check need not
        game = Game(task, {})
        with closing(game.agents.env) as env:
            legal = game.reset(0).legal
            game.step(np.zeros(legal.shape) if game.spaces.bounds else legal.argmax(-1))
            files |= plugins.defining_files(type(env.unwrapped))
    usual = {name: how for name, how in USUAL_METRICS.items() if name in info_keys(game.reports)}
    return Probe(game.spaces, len(legal), game.max_steps, usual if task.metrics is None else task.metrics, files)
