"""Makes an environment from its name."""

import copy
import importlib
from typing import Any

import gymnasium
import pettingzoo

from marl_pipeline import plugins
from marl_pipeline.tasks.settings import is_registered_id


def make_environment(name: str, options: dict[str, Any]) -> Any:
    """A registered id, a PettingZoo module, or a reference to a class or function that returns an environment."""
    options = copy.deepcopy(options)  # highway-env changes what it is given
    module, _, bare = name.rpartition(":")
    if module and is_registered_id(name):
        plugins.import_source(module)  # which registers it
        name = bare
    if name in getattr(pettingzoo, "parallel_registry", ()):
        return pettingzoo.make("parallel", name, **options)
    if is_registered_id(name):
        if name not in gymnasium.registry:
            importlib.import_module("highway_env")  # registers its own
        return gymnasium.make(name, disable_env_checker=True, **options)
    return plugins.load(name if plugins.is_reference(name) else f"{name}:parallel_env")(**options)
