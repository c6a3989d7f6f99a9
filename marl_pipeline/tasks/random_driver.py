"""The baseline that every task has."""

from dataclasses import dataclass

from torch import Tensor

from marl_pipeline.core.interfaces import Observation, Spaces


@dataclass(frozen=True)
class RandomDriver:
    """Takes each legal action with the same chance."""

    spaces: Spaces

    def decide(self, observation: Observation, noise: Tensor, sampled: bool) -> Tensor:
        if self.spaces.bounds:
            return (2 * noise - 1).float()
        legal_so_far = observation.legal.cumsum(-1)
        pick = noise.unsqueeze(-1) * legal_so_far[..., -1:]
        return (legal_so_far[..., :-1] <= pick).sum(-1)
