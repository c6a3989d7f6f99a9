"""Scripted drivers: the baselines that a trained policy has to beat."""

from dataclasses import dataclass

import torch
from torch import Tensor

from marl_pipeline.core.interfaces import Actor, Observation
from marl_pipeline.tasks.merge.state import IDLE, LEFT, SLOWER


class _Scripted:
    def is_deterministic(self, sampled: bool) -> bool:
        return True


@dataclass(frozen=True)
class OneTrackDriver(_Scripted):
    """Takes one action whenever it is legal, and idles otherwise."""

    action: int

    def decide(self, observation: Observation, noise: Tensor, sampled: bool) -> Tensor:
        return torch.where(observation.legal[..., self.action], self.action, IDLE)


@dataclass(frozen=True)
class StraightDriver(_Scripted):
    """Never steers."""

    throttle: float

    def decide(self, observation: Observation, noise: Tensor, sampled: bool) -> Tensor:
        return torch.tensor([self.throttle, 0.0]).expand(noise.shape)


DRIVERS: dict[str, dict[str, Actor]] = {
    "discrete": {"idle": OneTrackDriver(IDLE), "merge_now": OneTrackDriver(LEFT), "brake": OneTrackDriver(SLOWER)},
    "continuous": {"idle": StraightDriver(0.0), "brake": StraightDriver(-1.0)},
}
