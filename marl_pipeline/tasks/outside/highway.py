"""Two things that highway-env's own environments do in silence."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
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

    This keeps such changes with the environment that made them.
    """

    def __init__(self) -> None:
        self._own: dict[tuple[type, str], Any] = {}

    @contextmanager
    def applied(self) -> Iterator[None]:
        if (behavior := sys.modules.get("highway_env.vehicle.behavior")) is None:
            yield
            return
        usual = _habits(behavior.IDMVehicle)
        for (kind, name), value in self._own.items():
            setattr(kind, name, value)
        try:
            yield
        finally:
            now = _habits(behavior.IDMVehicle)
            self._own = {key: value for key, value in now.items() if value is not usual.get(key, _MISSING)}
            for kind, name in self._own:
                setattr(kind, name, usual[kind, name]) if (kind, name) in usual else delattr(kind, name)


def _habits(kind: Any) -> dict[tuple[type, str], Any]:
    found = {(kind, name): value for name, value in vars(kind).items() if name.isupper()}
    for subclass in kind.__subclasses__():
        found |= _habits(subclass)
    return found
