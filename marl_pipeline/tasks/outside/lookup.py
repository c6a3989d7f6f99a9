"""Makes an environment from its name."""

import copy
import importlib
from pkgutil import resolve_name
from typing import Any

import gymnasium
import pettingzoo

from marl_pipeline.core import plugins
from marl_pipeline.core.importing import import_source
from marl_pipeline.tasks.settings import VMAS, is_registered_id


def register(name: str) -> None:
    """Import whatever registers this id."""
    if is_registered_id(name):
        module, _, bare = name.rpartition(":")
        if module:
            import_source(module)
        if bare not in gymnasium.registry and not _pettingzoo_form(bare):
            importlib.import_module("minigrid" if bare.startswith(("MiniGrid-", "BabyAI-")) else "highway_env")


def _pettingzoo_form(name: str) -> str | None:
    return next((form for form in ("parallel", "aec") if name in getattr(pettingzoo, f"{form}_registry", ())), None)


def as_arguments(value: Any, key: object = "") -> Any:
    """A copy, since highway-env changes what it is given. A shape becomes a tuple, which YAML cannot write."""
    if isinstance(value, dict):
        return {name: as_arguments(one, name) for name, one in value.items()}
    return tuple(value) if isinstance(value, list) and str(key).endswith("shape") else copy.deepcopy(value)


def make_environment(name: str, options: dict[str, Any], max_steps: int | None = None) -> Any:
    """A registered id, a PettingZoo module, or a reference to a class or function that returns an environment."""
    options = as_arguments(options)
    if name.startswith(VMAS):
        return resolve_name("marl_pipeline.tasks.outside.vmas:OneScene")(name, options)
    register(name)
    name = name.rpartition(":")[2] if is_registered_id(name) else name
    if name not in gymnasium.registry and (form := _pettingzoo_form(name)):
        return pettingzoo.make(form, name, **options)
    if is_registered_id(name):
        return gymnasium.make(name, options.pop("max_episode_steps", max_steps), disable_env_checker=True, **options)
    if plugins.is_reference(name):
        return plugins.load(name)(**options)
    module = import_source(name)
    if not (make := getattr(module, "parallel_env", getattr(module, "env", None))):
        raise ValueError("that module has no parallel_env and no env")
    return make(**options)
