"""What the Q-learners and MASAC share: replay, and a target network that trails another."""

from abc import abstractmethod
from typing import TypeVar

import torch
from torch import Tensor, nn

from marl_pipeline.core.interfaces import Spaces
from marl_pipeline.learners.base import Learner, Rollout, averaged, rows_of_living
from marl_pipeline.learners.replay import Replay, Transitions
from marl_pipeline.learners.settings.off_policy import ReplaySettings

S = TypeVar("S", bound=ReplaySettings)


class OffPolicy(Learner[S]):
    def __init__(self, settings: S, spaces: Spaces, seed: int, device: str) -> None:
        super().__init__(settings, spaces, seed, device)
        self.replay = Replay(settings.replay_capacity)

    @abstractmethod
    def learn(self, batch: Transitions) -> dict[str, Tensor]:
        """One gradient step. Returns diagnostics."""

    def warm_up(self, rollout: Rollout) -> None:
        self._remember(rollout)

    def update(self, rollout: Rollout) -> dict[str, float]:
        self._remember(rollout)
        return averaged([step for _ in range(self.settings.gradient_steps) if (step := self._replay_once())])

    def _replay_once(self) -> dict[str, Tensor]:
        batch = self.replay.sample(self.settings.batch_size, self.generator)
        return self.learn(Transitions(*(column.to(self.device) for column in batch)))

    @torch.no_grad()
    def trail(self, target: nn.Module, leader: nn.Module) -> None:
        torch._foreach_lerp_([*target.parameters()], [*leader.parameters()], self.settings.target_rate)

    def _remember(self, rollout: Rollout) -> None:
        seen, after = rollout.observation, rollout.next_observation
        no_future = rollout.terminated.unsqueeze(-1) | ~after.alive  # a time limit is no ending
        rewards = rollout.rewards / self.settings.reward_scale
        successors = torch.where(after.alive.unsqueeze(-1), after.features, 0)
        columns = seen.features, rollout.actions, rewards, successors, after.legal, no_future
        self.replay.add(Transitions(*(rows.cpu() for rows in rows_of_living(seen.alive, *columns))))


def q_diagnostics(values: Tensor, targets: Tensor) -> dict[str, Tensor]:
    values = values.detach()
    return {
        "q_mean": values.mean(),
        "q_std": values.std(correction=0),
        "bellman_error": (values - targets).abs().mean(),
    }
