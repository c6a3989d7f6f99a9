"""Runs a supervisor that is written in NumPy."""

from typing import TYPE_CHECKING

import numpy as np

from marl_pipeline.tasks.merge.state import Cars, Lanes
from marl_pipeline.tasks.merge.supervision import Corrector, SupervisorSettings, View
from marl_pipeline.tasks.merge.traffic import Traffic, checked_actions

if TYPE_CHECKING:
    from marl_pipeline.tasks.merge.simulation.batch import MergeBatch


def guarding(settings: SupervisorSettings, env: "MergeBatch") -> Corrector:
    tracker = env.tracker

    def correct_by_view(actions: np.ndarray) -> None:
        (_, legal, alive), truth = env.seen, env.traffic("supervisor") if settings.sees == "truth" else None
        view = view_of(env.cavs_by_seat(), tracker.tracks, tracker.counts, env.layout.lanes, legal, alive, truth)
        correct(settings, view, actions)

    return correct_by_view


def view_of(
    cavs: Cars,
    tracks: Cars,
    counts: np.ndarray,
    lanes: Lanes,
    legal: np.ndarray,
    alive: np.ndarray,
    truth: Traffic | None = None,
) -> View:
    """All but the lanes are [scenes, agents, ...]."""
    own = {name: cavs[name].copy() for name in ("x", "y", "heading", "speed", "target_speed")}
    return View(
        alive=alive.copy(),
        legal=legal.copy(),
        on_ramp=lanes["ramp"][cavs["lane"]],
        seen=(np.arange(tracks.shape[2]) < counts[..., None]) & alive[..., None],
        ahead=tracks["x_now"] - own["x"][..., None],
        right=tracks["y_now"] - own["y"][..., None],
        relative_speed=tracks["vx"] - (own["speed"] * cavs["cos"])[..., None],
        lateral_speed=tracks["vy"].copy(),
        truth=truth,
        length=tracks["length"].copy(),
        width=tracks["width"].copy(),
        **own,
    )


def correct(settings: SupervisorSettings, view: View, actions: np.ndarray) -> None:
    alive = view.alive.copy()
    if (corrected := settings.correct(view, actions.copy())) is None:
        raise ValueError(f"The `correct` of {settings.name} must return the actions.")
    whose = f"The actions of {settings.name}"
    actions[alive] = checked_actions(np.asarray(corrected), actions, alive, view.legal.shape[-1], whose)[alive]
