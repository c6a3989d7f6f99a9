"""Makes an environment from its name."""

import copy
import importlib
from typing import Any

import gymnasium
import pettingzoo

from marl_pipeline.core import plugins
from marl_pipeline.core.importing import import_source
from marl_pipeline.tasks.outside.libraries import TAKES_TURNS
from marl_pipeline.tasks.settings import is_registered_id


def register(name: str) -> None:
    """Import whatever registers this id."""
    if is_registered_id(name):
        module, _, bare = name.rpartition(":")
        if module:
            import_source(module)
        if bare not in gymnasium.registry and bare not in getattr(pettingzoo, "parallel_registry", ()):
            importlib.import_module("highway_env")


def make_environment(name: str, options: dict[str, Any], max_steps: int | None = None) -> Any:
    """A registered id, a PettingZoo module, or a reference to a class or function that returns an environment."""
    options = copy.deepcopy(options)  # highway-env changes what it is given
    register(name)
    name = name.rpartition(":")[2] if is_registered_id(name) else name
    if name in getattr(pettingzoo, "parallel_registry", ()):
        return pettingzoo.make("parallel", name, **options)
    if name not in gymnasium.registry and name in getattr(pettingzoo, "aec_registry", ()):
        raise ValueError(TAKES_TURNS)
    if is_registered_id(name):
        return gymnasium.make(name, options.pop("max_episode_steps", max_steps), disable_env_checker=True, **options)
    if not plugins.is_reference(name) and not hasattr(module := import_source(name), "parallel_env"):
        raise ValueError(TAKES_TURNS if hasattr(module, "env") else "that module has no parallel_env")
    return plugins.load(name if plugins.is_reference(name) else f"{name}:parallel_env")(**options)
