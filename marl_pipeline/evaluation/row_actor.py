"""Makes an actor of any function from NumPy rows to actions."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike

from marl_pipeline.core.actions import from_environment
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.interfaces import Observation, Spaces
from marl_pipeline.core.seeding import KeyedRandom


@dataclass(frozen=True)
class RowActor:
    act: Callable[..., ArrayLike]
    spaces: Spaces

    @cached_property
    def _draws(self) -> bool:
        return inspect.ismethod(self.act) and "random" in inspect.signature(self.act).parameters

    def decide(self, observation: Observation, noise: torch.Tensor, sampled: bool) -> torch.Tensor:
        features, legal, alive = (tensor.numpy() for tensor in observation)
        more = {}
        if self._draws:
            uniform = noise.numpy()[alive].reshape(alive.sum(), -1)[:, 0]
            more["random"] = KeyedRandom((uniform * 2**53).astype(np.uint64))
        chosen = self.act(features[alive], legal[alive], **more)
        actions = np.zeros(noise.shape, np.float32 if self.spaces.bounds else np.int64)
        try:
            actions[alive] = from_environment(chosen, features[alive], self.spaces)
        except ValueError as error:
            raise PipelineError(f"The actions that act returns must be {error}.") from None
        return torch.from_numpy(actions)
