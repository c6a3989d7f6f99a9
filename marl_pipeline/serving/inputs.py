"""What a model takes, which can be worked out without torch."""

import numpy as np

from marl_pipeline.core.actions import forms_of, is_choice
from marl_pipeline.core.interfaces import Onboard
from marl_pipeline.policies.settings import PolicySettings


def example_inputs(settings: PolicySettings, onboard: Onboard | None) -> dict[str, np.ndarray]:
    """Every input, with the row of one agent that has just started."""
    spaces = settings.spaces
    inputs: dict[str, np.ndarray] = {"observations": np.zeros((1, spaces.observation_size), np.float32)}
    if any(map(is_choice, forms_of(spaces))):
        inputs["legal"] = np.ones((1, spaces.actions), np.int8)
    if settings.groups:
        inputs["groups"] = np.array(list(settings.groups)[:1])
    if onboard:
        return (
            inputs | onboard.example() | {"memory": np.zeros((1, settings.memory_features + onboard.memory_features))}
        )
    if settings.memory_features:
        inputs["memory"] = np.zeros((1, settings.memory_features), np.float32)
    return inputs
