"""Scripted drivers: the baselines that a trained policy has to beat."""

from dataclasses import dataclass

import torch
from torch import Tensor

from marl_pipeline.interfaces import Actor, Observation
from marl_pipeline.tasks.merge.state import IDLE, LEFT, SLOWER


@dataclass(frozen=True)
class OneTrackDriver:
    """Takes one action whenever it is legal, and idles otherwise."""

    action: int

    def decide(self, observation: Observation, noise: Tensor, sampled: bool) -> Tensor:
        return torch.where(observation.legal[..., self.action], self.action, IDLE)


class RandomDriver:
    """Takes each legal action with the same chance."""

    def decide(self, observation: Observation, noise: Tensor, sampled: bool) -> Tensor:
        legal_so_far = observation.legal.cumsum(-1)
        pick = noise.unsqueeze(-1) * legal_so_far[..., -1:]
        return (legal_so_far[..., :-1] <= pick).sum(-1)


DRIVERS: dict[str, Actor] = {
    "idle": OneTrackDriver(IDLE),
    "merge_now": OneTrackDriver(LEFT),
    "brake": OneTrackDriver(SLOWER),
    "random": RandomDriver(),
}
