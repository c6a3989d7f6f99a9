"""Runs a supervisor that is written in NumPy."""

from typing import TYPE_CHECKING

import numpy as np

from marl_pipeline.tasks.merge.supervision import SupervisorSettings, View

if TYPE_CHECKING:
    from marl_pipeline.tasks.merge.batch import MergeBatch


class PlugInCorrector:
    def __init__(self, settings: SupervisorSettings, env: "MergeBatch") -> None:
        self._settings, self._env, self._tracker = settings, env, env.tracker

    def __call__(self, actions: np.ndarray) -> None:
        env, (_, legal, alive) = self._env, self._env.seen
        cavs = env.cavs_by_seat()
        own = {name: cavs[name].copy() for name in ("x", "y", "heading", "speed", "target_speed")}
        tracks, seen = self._tracker.tracks, self._tracker.in_use() & alive[..., None]
        view = View(
            alive=alive.copy(),
            legal=legal.copy(),
            on_ramp=env.layout.lanes["ramp"][cavs["lane"]],
            seen=seen,
            ahead=tracks["x_now"] - own["x"][..., None],
            right=tracks["y_now"] - own["y"][..., None],
            relative_speed=tracks["vx"] - (own["speed"] * cavs["cos"])[..., None],
            lateral_speed=tracks["vy"].copy(),
            truth=env.traffic("supervisor") if self._settings.sees == "truth" else None,
            **own,
        )
        if (corrected := self._settings.correct(view, actions.copy())) is None:
            raise ValueError(f"The `correct` of {self._settings.name} must return the actions.")
        actions[alive] = env.checked_actions(np.asarray(corrected), f"The actions of {self._settings.name}")[alive]
