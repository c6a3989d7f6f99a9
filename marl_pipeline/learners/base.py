"""What every learner is: it explores with a policy, and updates it from rollouts."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from marl_pipeline.interfaces import Observation, Spaces
from marl_pipeline.learners.settings import LearnerSettings
from marl_pipeline.policies.policy import Policy

S = TypeVar("S", bound=LearnerSettings)
M = TypeVar("M", bound=nn.Module)


class Rollout(NamedTuple):
    """Consecutive steps of a batch of scenes. Every tensor starts with [steps, scenes]."""

    observation: Observation
    actions: Tensor  # [steps, scenes, agents]; as proposed, since a supervisor is part of the environment
    rewards: Tensor  # [steps, scenes, agents]
    successor: Observation
    terminated: Tensor
    truncated: Tensor


def without_junk(observation: Observation) -> Observation:
    """Zero the empty slots. Weighting them by zero would not be enough, since zero times NaN is NaN."""
    alive = observation.alive.unsqueeze(-1)
    return Observation(torch.where(alive, observation.features, 0.0), observation.legal | ~alive, observation.alive)


class Learner(ABC, Generic[S]):
    def __init__(self, settings: S, spaces: Spaces, seed: int, device: str) -> None:
        self.settings, self.spaces, self.device = settings, spaces, torch.device(device)
        self.generator = torch.Generator().manual_seed(seed)
        self.progress = 0.0  # the share of the training budget that is spent; the training loop sets it
        self.policy = self.new_network(lambda: Policy(settings.policy(spaces)))
        with torch.no_grad():
            self.policy.head.weight *= 0.01  # start with no favourite action

    @abstractmethod
    def explore(self, observation: Observation) -> Tensor:
        """Actions [scenes, agents] for training."""

    @abstractmethod
    def update(self, rollout: Rollout) -> dict[str, float]:
        """Learn from the rollout, and return diagnostics."""

    @abstractmethod
    def parts(self) -> dict[str, Any]:
        """Everything that has a `state_dict`, apart from the policy."""

    def start_from(self, policy: Policy) -> None:
        """Take over a saved policy's weights and normaliser."""
        self.policy.load_state_dict(policy.state_dict())

    def state_dict(self) -> dict[str, Any]:
        parts = {"policy": self.policy, **self.parts()}
        return {"generator": self.generator.get_state(), **{name: part.state_dict() for name, part in parts.items()}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.generator.set_state(state["generator"])
        for name, part in {"policy": self.policy, **self.parts()}.items():
            part.load_state_dict(state[name])

    def new_network(self, build: Callable[[], M]) -> M:
        """Build a network with orthogonal weights from this learner's generator, leaving the global one as it was."""
        with torch.random.fork_rng(devices=[]):
            network = build()
        for module in network.modules():
            if isinstance(module, nn.Linear):
                nn.init.orthogonal_(module.weight, gain=2**0.5, generator=self.generator)
                nn.init.zeros_(module.bias)
        return network.to(self.device)

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator).to(self.device)

    @property
    def decay(self) -> float:
        """The factor on the learning rate and the entropy weight now."""
        return 1 - self.progress * (1 - self.settings.final_rate_share)

    def descend(self, optimizer: torch.optim.Optimizer, loss: Tensor) -> Tensor:
        """One step at the scheduled rate, each network's gradient clipped. Returns the norm before clipping."""
        optimizer.zero_grad()
        loss.backward()
        norms = []
        for group in optimizer.param_groups:
            group["lr"] = group.setdefault("first_lr", group["lr"]) * self.decay
            norms.append(nn.utils.clip_grad_norm_(group["params"], self.settings.gradient_clip, foreach=True))
        optimizer.step()
        return torch.stack(norms).norm()


def averaged(steps: list[dict[str, Tensor]]) -> dict[str, float]:
    """The mean of each diagnostic over gradient steps."""
    return {name: torch.stack([step[name].detach() for step in steps]).mean().item() for name in steps[0]}
