"""Makes an actor of any function from NumPy rows to actions."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike

from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.interfaces import Observation, Spaces
from marl_pipeline.core.seeding import KeyedRandom
from marl_pipeline.core.units import from_task_units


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
        chosen = np.asarray(self.act(features[alive], legal[alive], **more))
        shape = int(alive.sum()), *self.spaces.action_shape
        if chosen.shape != shape:
            raise PipelineError(f"act must return an action for each row, in shape {shape}, not {chosen.shape}.")
        if not self.spaces.bounds and not np.isin(chosen, np.arange(self.spaces.actions)).all():
            raise PipelineError(f"act must return whole numbers from 0 to {self.spaces.actions - 1}.")
        actions = np.zeros(noise.shape, np.float32 if self.spaces.bounds else np.int64)
        actions[alive] = from_task_units(chosen, self.spaces.bounds) if self.spaces.bounds else chosen
        return torch.from_numpy(actions)
