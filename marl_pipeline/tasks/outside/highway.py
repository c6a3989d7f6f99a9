"""Two things that highway-env's own environments do in silence."""

import sys
from operator import is_
from typing import Any

from gymnasium import spaces

_MISSING = object()


def check_all_are_driven(env: Any) -> None:
    """Most of its roads ignore `controlled_vehicles`, and a plain action reaches only the first vehicle."""
    if not hasattr(env, "controlled_vehicles") or not isinstance(getattr(env, "config", None), dict):
        return
    driven = len(env.action_space) if isinstance(env.action_space, spaces.Tuple) else 1
    if (asked := env.config.get("controlled_vehicles", 1)) > driven:
        why = "this road places no more" if len(env.controlled_vehicles) < asked else "that needs a MultiAgentAction"
        cars = "one car is" if driven == 1 else f"{driven} cars are"
        raise ValueError(f"controlled_vehicles is {asked}, but only {cars} driven: {why}")


class DriverHabits:
    """Its intersection sets its human drivers' habits on their class, and so for every other road in the process.

    Around each call, this keeps such changes with the environment that made them.
    """

    def __init__(self) -> None:
        self._own: dict[tuple[type, str], Any] = {}
        self._usual: dict[type, dict[str, Any]] = {}

    def __enter__(self) -> None:
        if behavior := sys.modules.get("highway_env.vehicle.behavior"):
            kinds = [behavior.IDMVehicle]
            for kind in kinds:
                kinds += kind.__subclasses__()
            self._usual = {kind: vars(kind).copy() for kind in kinds}
            for (kind, name), value in self._own.items():
                setattr(kind, name, value)

    def __exit__(self, *_: object) -> None:
        self._own = {}
        for kind, usual in self._usual.items():
            now = vars(kind)
            if len(now) == len(usual) and all(map(is_, now.values(), usual.values())):
                continue  # as in nearly every step
            for name, value in list(now.items()):
                if name.isupper() and value is not usual.get(name, _MISSING):
                    self._own[kind, name] = value
                    setattr(kind, name, usual[name]) if name in usual else delattr(kind, name)
