"""Makes an environment from its name."""

import copy
import importlib
import warnings
from typing import Any

import gymnasium
import pettingzoo

from marl_pipeline import plugins
from marl_pipeline.tasks.settings import is_registered_id


def make_environment(name: str, options: dict[str, Any]) -> Any:
    """A registered id, a PettingZoo module, or a reference to a class or function that returns an environment."""
    options = copy.deepcopy(options)  # highway-env changes what it is given
    if name in getattr(pettingzoo, "parallel_registry", ()):
        return pettingzoo.make("parallel", name, **options)
    if is_registered_id(name):
        if name not in gymnasium.registry:
            importlib.import_module("highway_env")  # registers its own
        return gymnasium.make(name, disable_env_checker=True, **options)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # PettingZoo now prefers its ids
        factory = plugins.load(name if plugins.is_reference(name) else f"{name}:parallel_env")
    return factory(**options)
