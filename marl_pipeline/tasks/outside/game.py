"""One outside environment, in the arrays of one slot of a batch."""

from collections.abc import Callable, Iterator, Mapping
from itertools import count
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from marl_pipeline.core.metrics import CUT_SHORT, EVENTS, Reduction
from marl_pipeline.tasks.outside.codecs import ObservationCodec, action_codec, own_spaces, shared_spaces
from marl_pipeline.tasks.outside.highway import DriverHabits
from marl_pipeline.tasks.outside.libraries import TurnTakingAgents, agents_of
from marl_pipeline.tasks.outside.lookup import register

# Each split has its own range of seeds. All fit a signed 32-bit integer, which simulators such as SUMO take.
FIRST_VALIDATION_SEED, FIRST_TRAINING_SEED, SEEDS = 2**30, 2**30 + 2**24, 2**31
USUAL_METRICS = {event.name: event.over_steps for event in EVENTS}
_REDUCE: dict[str, Callable[[list[float]], Any]] = {
    "last": lambda values: values[-1],
    "mean": np.mean,
    "sum": np.sum,
    "max": np.max,
    "min": np.min,
}


Source: TypeAlias = Any  # an `OutsideTask`, whose module imports this one


class TimeStep(NamedTuple):
    features: np.ndarray  # [agents, observation_size]
    legal: np.ndarray
    alive: np.ndarray
    has_future: np.ndarray  # those, and the agents that this step has truncated
    reward: np.ndarray
    score: float
    terminated: bool
    truncated: bool
    outcomes: dict[str, float]  # filled once the episode has ended
    contributions: dict[str, float]  # what the step added to each metric that it gave

    @property
    def has_ended(self) -> bool:
        return self.terminated or self.truncated


class Game:
    def __init__(self, task: Source, metrics: Mapping[str, Reduction]) -> None:
        """Without `task.metrics`, the usual events are looked out for too."""
        register(task.name)
        self._habits, self._declared = DriverHabits(), set(metrics)
        self._metrics = (USUAL_METRICS if task.metrics is None else {}) | dict(metrics)
        with self._habits:
            self.agents = agents_of(task.wrapped(task.make()), task.team)
        self._sees = [ObservationCodec(sees) for sees, _ in self.agents.spaces]
        self._does = [action_codec(does) for _, does in self.agents.spaces]
        takes_turns = isinstance(self.agents, TurnTakingAgents)
        self.own_spaces = [own_spaces(*pair, takes_turns) for pair in zip(self._sees, self._does, strict=True)]
        self.unread = sorted({key for codec in self._sees for key in codec.unread})
        pairs = self.agents.spaces
        self.kinds = [pairs.index(pair) for pair in pairs]  # agents with the same spaces have the same
        self.ids = len(pairs) if (any(self.kinds) if task.agent_ids is None else task.agent_ids) else 0
        self.spaces = shared_spaces(self.own_spaces, bool(self.ids))
        self.max_steps: int | None = task.step_limit or self.agents.step_limit
        self._state = np.zeros(0, np.float32)
        self.has_masked = takes_turns  # so far

    def reset(self, seed: int) -> TimeStep:
        with self._habits:
            self.reports = self.agents.reset(seed)
        self._acting, self._steps, self._team = list(self.reports), 0, max(len(self.reports), 1)
        self._values: dict[str, list[float]] = {name: [] for name in self._metrics}
        self._is_cut_short, self._so_far = False, dict[str, float]()
        return TimeStep(*self._arrays(self._acting, self._acting), 0.0, False, False, {}, {})

    def step(self, actions: np.ndarray) -> TimeStep:
        own = {
            agent: self._does[agent].action(actions[agent], self._legal[agent], self.spaces) for agent in self._acting
        }
        with self._habits:
            self.reports = self.agents.step(own)
        self._steps += 1
        contributions = self._note_metrics()
        with_future = [agent for agent, report in self.reports.items() if not report.terminated]
        self._acting = [agent for agent in with_future if not self.reports[agent].truncated]
        terminated = not with_future
        truncated = not terminated and (not self._acting or self._steps == self.max_steps or self._is_cut_short)
        score = sum(report.reward for report in self.reports.values()) / self._team
        outcomes = self._outcomes() if terminated or truncated else {}
        if truncated and self._acting and self._is_cut_short:
            outcomes[CUT_SHORT.name] = 1.0
        arrays = self._arrays(with_future, with_future if truncated else self._acting)
        return TimeStep(*arrays, score, terminated, truncated, outcomes, contributions)

    def cut_short(self, _: None) -> None:
        """Make the next step the last."""
        self._is_cut_short = True

    def at_random(self, first_seed: int) -> Iterator[TimeStep]:
        """Every reset and step of one episode after another."""
        random = np.random.default_rng(first_seed)
        for seed in count(first_seed):
            yield (now := self.reset(seed))
            while not now.has_ended:
                draws = random.random(now.legal.shape)
                yield (now := self.step(2 * draws - 1 if self.spaces.bounds else (draws * now.legal).argmax(-1)))

    def frame(self, _: None) -> np.ndarray:
        with self._habits:
            return np.array(self.agents.env.render())

    def close(self) -> None:
        self.agents.env.close()

    def state(self, _: None) -> np.ndarray | None:
        if (state := self.agents.state()) is None:
            return None
        if isinstance(state, Mapping):
            raise ValueError("its state() is a mapping, where an array is needed")
        state = np.array(state, np.float32).ravel()
        if self._acting or len(state) == len(self._state):  # a state of the present agents is empty at the end
            self._state = state
        return self._state

    def first_legal(self, legal: np.ndarray) -> np.ndarray:
        return np.zeros(legal.shape) if self.spaces.bounds else legal.argmax(-1)

    def _arrays(
        self, with_future: list[int], present: list[int]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        seats = len(self._sees)
        features, reward = np.zeros((seats, self.spaces.observation_size), np.float32), np.zeros(seats, np.float32)
        legal, (alive, has_future) = np.zeros((seats, self.spaces.actions), bool), np.zeros((2, seats), bool)
        alive[present] = True
        for agent, report in self.reports.items():
            reward[agent] = report.reward
        for agent in with_future:
            sees, does, report = self._sees[agent], self._does[agent], self.reports[agent]
            features[agent, : sees.size], has_future[agent] = sees.features(report.observation), True
            if report.waits:  # with one choice, there is nothing to learn but its value
                features[agent, sees.size] = legal[agent, 0] = 1
            else:
                mask = sees.mask(report.observation, report.info)
                legal[agent, : does.size] = does.legal(mask)
                self.has_masked |= mask is not None
            if self.ids:
                features[agent, agent - self.ids] = 1
        self._legal = legal
        return features, legal, alive, has_future, reward

    def _note_metrics(self) -> dict[str, float]:
        added = {}
        for name in {name: None for one in self.reports.values() for name in one.info if name in self._metrics}:
            given = [value for report in self.reports.values() if (value := report.info.get(name)) is not None]
            given = [value.item() if isinstance(value, np.ndarray) and value.size == 1 else value for value in given]
            if not all(isinstance(value, Real | np.bool_) for value in given):
                if name not in self._declared:
                    continue
                raise ValueError(f"task.metrics names {name}, which is not a number: {given[0]!r}")
            if given:
                how = self._metrics[name]
                value = added[name] = float(_REDUCE[how if how in ("max", "min") else "mean"](given))
                self._values[name].append(value)
                if how not in ("sum", "mean"):
                    before = self._so_far.get(name)
                    self._so_far[name] = value if before is None else float(_REDUCE[how]([before, value]))
                    added[name] = self._so_far[name] - (before or 0.0)
        return added

    def _outcomes(self) -> dict[str, float]:
        """A metric that the episode never gave is missing, but an event that it never reported did not happen."""
        return {
            name: float(_REDUCE[self._metrics[name]](values)) if values else 0.0 if name in USUAL_METRICS else np.nan
            for name, values in self._values.items()
            if values or name in self._declared
        }
