"""Keeps `learner.constraints`: each metric has a price, a Lagrange multiplier, that is taken off the reward.

A PI controller sets it (after Stooke, Achiam and Abbeel 2020). Prices differ by orders of magnitude between metrics
and tasks, so it acts on the price's logarithm, and its time is the share of the budget that is spent.
"""

import math
from dataclasses import asdict, dataclass

import numpy as np
import torch
from torch import Tensor

from marl_pipeline.core.limits import Bound, Limits
from marl_pipeline.core.metrics import Metric, Metrics, among
from marl_pipeline.learners.base import Rollout
from marl_pipeline.training.collector import Columns, Finished

PROPORTIONAL_GAIN, INTEGRAL_GAIN = 0.5, 12.0
FULL_ERROR = 0.3  # a miss by about twice this share of the limit counts as much as any larger one
LOWEST = 0.05  # where a price begins to grow, in the reward's spread over the cost's
MOST = 3.0  # a charge may vary this much more than the reward. Past that, the reward would be lost in its noise.
WINDOW = 0.02  # of the budget, over which a metric is averaged
CALIBRATION = 0.1  # of the budget, in which the two spreads are measured


@dataclass
class Multiplier:
    total: float = 0.0  # of the metric over recent episodes
    count: float = 0.0
    reward_spread: float = 0.0  # sums of mean absolute deviations, which a rare crash does not rule
    cost_spread: float = 0.0
    recent_reward_spread: float = 0.0
    recent_cost_spread: float = 0.0
    integral: float = 0.0  # positive if the metric is too high, and negative if it is too low
    price: float = 0.0

    @property
    def measured(self) -> float:
        return self.total / self.count if self.count else math.nan

    def observe(self, metric: Metric, episodes: Columns) -> None:
        values = np.asarray(episodes.get(metric.name, ()), float)
        counts = math.prod((episodes[column] for column in metric.per), start=np.ones(len(values)))
        self.total += float(np.nansum(values))
        self.count += float(counts[~np.isnan(values)].sum())

    def adjust(self, bound: Bound, elapsed: float, pace: float) -> None:
        """`pace` is the share of its first rate at which the learner now learns. A price that outruns it oscillates."""
        if not (self.count and self.cost_spread):
            return
        side = np.sign(self.integral) or (1 if self.measured > bound.high else -1 if self.measured < bound.low else 0)
        if not side:
            return
        limit = bound.high if side > 0 else bound.low
        miss = side * (self.measured - limit) / (abs(self.measured) + abs(limit) or 1)
        error = math.sqrt(pace) * float(np.clip(miss / FULL_ERROR, -1, 1))
        unit = LOWEST * (self.reward_spread or 1) / self.cost_spread
        dearest = MOST * self.recent_reward_spread / self.recent_cost_spread if self.recent_cost_spread else 0.0
        most = math.log1p(max(dearest / unit, 1 / LOWEST))
        integral = min(max(abs(self.integral) + INTEGRAL_GAIN * error * elapsed, 0.0), most)
        self.integral = float(side * integral)
        self.price = float(side * unit * math.expm1(min(max(integral + PROPORTIONAL_GAIN * error, 0.0), most)))


class Constraints:
    def __init__(self, limits: Limits, metrics: Metrics) -> None:
        self._bounds = {name: Bound.of(among(metrics, name), limit) for name, limit in limits.items()}
        self._multipliers = {name: Multiplier() for name in limits}

    def charge(
        self,
        rollout: Rollout,
        contributions: list[Columns],
        finished: list[Finished],
        stretch: tuple[float, float],
        pace: float,
    ) -> Rollout:
        """The rollout with each price taken off its rewards. It spent this `stretch` of the budget's shares."""
        alive, rewards, (start, end) = rollout.observation.alive, rollout.rewards, stretch
        for name, multiplier in self._multipliers.items():
            bound, fading = self._bounds[name], math.exp((start - end) / WINDOW)
            multiplier.total, multiplier.count = fading * multiplier.total, fading * multiplier.count
            for episodes in finished:
                multiplier.observe(bound.metric, episodes.columns)
            costs = _costs(bound.metric, multiplier.measured, alive, contributions, finished)
            of_reward, of_cost = _spread(rollout.rewards[alive]), _spread(costs[alive])
            multiplier.recent_reward_spread = fading * multiplier.recent_reward_spread + of_reward
            multiplier.recent_cost_spread = fading * multiplier.recent_cost_spread + of_cost
            if start < CALIBRATION or not multiplier.cost_spread:
                multiplier.reward_spread += of_reward
                multiplier.cost_spread += of_cost
            multiplier.adjust(bound, end - start, pace)
            rewards = rewards - multiplier.price * costs
        return rollout._replace(rewards=rewards)

    def diagnostics(self) -> dict[str, float]:
        found = {}
        for name, multiplier in self._multipliers.items():
            found[f"multiplier_{name}"] = abs(multiplier.price)
            found[f"constrained_{name}"] = multiplier.measured
        return found

    def state_dict(self) -> dict[str, dict[str, float]]:
        return {name: asdict(multiplier) for name, multiplier in self._multipliers.items()}

    def load_state_dict(self, state: dict[str, dict[str, float]]) -> None:
        self._multipliers = {name: Multiplier(**values) for name, values in state.items()}


def _costs(
    metric: Metric, usual: float, alive: Tensor, contributions: list[Columns], finished: list[Finished]
) -> Tensor:
    """Each agent's part in the metric at each step. `usual` is the metric's recent mean."""
    is_told = metric.name in contributions[0]
    if is_told:
        values = np.stack([step[metric.name] for step in contributions])
    else:  # less the usual, or it would pay to put the end off
        values = np.full((*alive.shape[:2], 1), np.nan)
        for episodes in finished:
            values[episodes.step, episodes.slots, 0] = episodes.columns.get(metric.name, np.nan) - usual
    parts = torch.from_numpy(values).to(alive.device, torch.float32).expand_as(alive)
    if is_told and (metric.over_steps == "mean" or metric.per):  # ending early lowers no mean, so it must not pay
        parts = parts - parts[alive].nanmean()
    return parts.nan_to_num(0.0)


def _spread(values: Tensor) -> float:
    return float((values - values.mean()).abs().mean())
