"""What every learner is: it explores with a policy, and updates it from rollouts."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from marl_pipeline.core.interfaces import Observation, Spaces
from marl_pipeline.core.plugins import is_reference
from marl_pipeline.learners.critics import StateEncoder
from marl_pipeline.learners.settings import LearnerSettings
from marl_pipeline.policies.memory import Recurrent
from marl_pipeline.policies.policy import Policy

S = TypeVar("S", bound=LearnerSettings)
M = TypeVar("M", bound=nn.Module)
IMITATED_AT_ONCE = 256


class Rollout(NamedTuple):
    """Consecutive steps of a batch of scenes. Every tensor starts with [steps, scenes]."""

    observation: Observation  # with each agent's memory, if the policy has one
    actions: Tensor  # [steps, scenes, agents, *action_shape]; as proposed, before any supervisor
    rewards: Tensor  # [steps, scenes, agents]
    next_observation: Observation  # those with a future are alive, even if they were truncated
    terminated: Tensor
    truncated: Tensor
    states: tuple[Tensor, Tensor] | None = None  # before and after each step

    def cut_off(self) -> Tensor:
        """[steps, scenes, agents]: those whose future the rollout's next step does not show."""
        cut = self.truncated.unsqueeze(-1).expand_as(self.next_observation.alive).clone()
        cut[:-1] |= self.next_observation.alive[:-1] & ~self.observation.alive[1:] & ~self.terminated[:-1].unsqueeze(-1)
        return cut


class Demonstrations(NamedTuple):
    """The decisions that set the records, one row for each agent and step."""

    features: Tensor
    legal: Tensor
    actions: Tensor


def mask_padding(observation: Observation) -> Observation:
    """Zero the empty slots. Weighting them by zero would not be enough, since zero times NaN is NaN."""
    alive = observation.alive.unsqueeze(-1)
    return Observation(torch.where(alive, observation.features, 0), observation.legal | ~alive, observation.alive)


def rows_of_living(alive: Tensor, *tensors: Tensor) -> list[Tensor]:
    """Each tensor with one row for each agent that is there. This is `tensor[alive]`, but several times as quick."""
    there = alive.flatten().nonzero().squeeze(1)
    return [tensor.flatten(0, alive.dim() - 1).index_select(0, there) for tensor in tensors]


class Learner(ABC, Generic[S]):
    critic: nn.Module | None = None  # checkpoints keep it

    def __init__(self, settings: S, spaces: Spaces, seed: int, device: str) -> None:
        self.settings, self.spaces, self.device = settings, spaces, torch.device(device)
        self.generator = torch.Generator().manual_seed(seed)
        self.progress = 0.0  # the share of the training budget that is spent; the training loop sets it
        self.demonstrations: Demonstrations | None = None  # when training on a pool
        self.policy = self.new_network(lambda: Policy(settings.policy(spaces)))
        with torch.no_grad():
            self.policy.head.weight *= 0.01  # start with no favourite action

    @torch.no_grad()
    def explore(self, observation: Observation) -> Tensor:
        """Actions [scenes, agents, *action_shape] for training."""
        noise = self.uniform(*observation.alive.shape, *self.spaces.action_shape)
        return self.policy.decide(observation, noise, sampled=True)

    @property
    def memory_features(self) -> int:
        return self.policy.settings.memory_features

    def next_memory(self, observation: Observation) -> Tensor:
        """Of the agents that have just explored with this observation."""
        return self.policy.next_memory(observation)

    def stored(self, observation: Observation) -> Observation:
        """As a rollout holds it. Our own learners take images as bytes."""
        if is_reference(self.settings.name):
            return observation
        return observation._replace(features=self.policy.packing.pack(observation.features))

    def note_mask(self) -> None:
        """An environment may give its first mask late in an episode, after the steps that tried it out."""
        settings = self.policy.settings
        self.policy.settings = settings.model_copy(update={"spaces": replace(settings.spaces, masked=True)})

    def warm_up(self, rollout: Rollout) -> None:
        """Takes the place of `update` for the first `warmup_episodes`."""

    def imitate(self, demonstrations: Demonstrations | None) -> None:
        self.demonstrations = demonstrations

    def abandon_episodes(self) -> None:
        """The next rollout does not go on from the last, as in a curriculum's next phase."""

    def update_normalizers(self, rollout: Rollout) -> None:
        features, _, alive = rollout.observation
        self.policy.normalizer.update(*rows_of_living(alive, features))
        if self.critic and rollout.states:
            for encoder in (module for module in self.critic.modules() if isinstance(module, StateEncoder)):
                encoder.update_normalizer(rollout.states[0][alive.any(-1)])

    @abstractmethod
    def update(self, rollout: Rollout) -> dict[str, float]:
        """Learn from the rollout, and return diagnostics."""

    @abstractmethod
    def parts(self) -> dict[str, Any]:
        """Everything that has a `state_dict`, apart from the policy."""

    def start_from(self, policy: Policy, critic: dict[str, Tensor] | None = None) -> None:
        """Take over a saved policy's weights and normaliser, and its critic if that has the shape of ours."""
        self.policy.load_state_dict(policy.state_dict())
        if self.critic and critic and _shapes(critic) == _shapes(self.critic.state_dict()):
            self.critic.load_state_dict(critic)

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
            torch.default_generator.set_state(self.generator.get_state())  # for a plug-in's other kinds of layer
            network = build()
        for module in network.modules():
            if isinstance(module, nn.Linear | nn.Conv2d):
                nn.init.orthogonal_(module.weight, gain=2**0.5, generator=self.generator)
                if module.bias is not None:
                    nn.init.zeros_(module.bias)
        for module in network.modules():
            if isinstance(module, Recurrent):
                module.output.weight.data *= 0.1  # an untrained memory is noise
        return network.to(self.device)

    def uniform(self, *shape: int) -> Tensor:
        return torch.rand(shape, generator=self.generator).to(self.device)

    @property
    def decay(self) -> float:
        """The factor on the learning rate and the entropy weight now."""
        return 1 - self.progress * (1 - self.settings.final_rate_share)

    def with_imitation(self, loss: Tensor, weight: float) -> tuple[Tensor, dict[str, Tensor]]:
        """Add a pull toward the actions that set the records. Also returns its diagnostic."""
        if not weight:
            return loss, {}
        distance = torch.zeros((), device=self.device)
        if self.demonstrations:
            picks = torch.randint(len(self.demonstrations.actions), (IMITATED_AT_ONCE,), generator=self.generator)
            features, legal, actions = (column[picks].to(self.device) for column in self.demonstrations)
            distance = self.policy.distribution(self.policy(features, legal)).distance_to(actions).mean()
        return loss + weight * distance, {"imitation_loss": distance}

    def gradient_step(self, optimizer: torch.optim.Optimizer, loss: Tensor) -> Tensor:
        """One step at the scheduled rate, each network's gradient clipped. Returns the norm before clipping."""
        optimizer.zero_grad()
        loss.backward()
        norms = []
        for group in optimizer.param_groups:
            group["lr"] = group.setdefault("first_lr", group["lr"]) * self.decay
            norms.append(nn.utils.clip_grad_norm_(group["params"], self.settings.gradient_clip, foreach=True))
        optimizer.step()
        return torch.stack(norms).norm()


def _shapes(weights: dict[str, Tensor]) -> dict[str, torch.Size]:
    return {name: value.shape for name, value in weights.items()}


def averaged(steps: list[dict[str, Tensor]]) -> dict[str, float]:
    """The mean of each diagnostic over gradient steps."""
    if not steps:
        return {}
    return {name: torch.stack([step[name].detach() for step in steps]).mean().item() for name in steps[0]}
