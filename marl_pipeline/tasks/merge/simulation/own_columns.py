"""The columns that plug-ins add to an episode's row: their own metrics, and the terms of their reward."""

from collections.abc import Callable, Mapping

import numpy as np

from marl_pipeline.core.metrics import REWARD_TERM, Reduction
from marl_pipeline.tasks.merge.parts import MetricSettings
from marl_pipeline.tasks.merge.simulation.plug_in_state import PlugInState
from marl_pipeline.tasks.merge.traffic import Traffic

_COMBINE: dict[Reduction, Callable[..., np.ndarray]] = {"max": np.fmax, "min": np.fmin}


class OwnColumns:
    """NaN stands for no value, and is skipped."""

    def __init__(self, metrics: Mapping[str, MetricSettings], slots: int) -> None:
        self._metrics, self._slots = metrics, slots
        self.additive = {name for name, metric in metrics.items() if metric.over_steps in ("sum", "mean")}
        self.latest: dict[str, np.ndarray] = {}  # of those, in the last decision
        self.totals: dict[str, np.ndarray] = {name: np.zeros((slots, 2)) for name in metrics}  # a value and a count

    def reset(self, slots: np.ndarray) -> None:
        for totals in self.totals.values():
            totals[slots] = 0

    def measure(self, traffic: Traffic, running: np.ndarray, state: PlugInState) -> None:
        for name, metric in self._metrics.items():
            values = np.array(metric.measure(traffic._replace(kept=state.of(f"metric {name}"))), dtype=float)
            where = {mask.shape: mask for mask in (traffic.present, traffic.cavs(traffic.is_cav), running)}
            if values.shape not in where:
                shapes = " or ".join(map(str, where))
                raise ValueError(f"{metric.name} must return an array of shape {shapes}, not {values.shape}.")
            values = np.where(where[values.shape], values, np.nan).reshape(self._slots, -1)
            self._add(name, values, metric.over_steps)
            if name in self.additive:
                self.latest[name] = values

    def add_terms(self, terms: Mapping[str, np.ndarray], acted: np.ndarray) -> None:
        """Like the score, each is the mean over the CAVs, summed over the decisions."""
        for name, values in terms.items():
            self.totals.setdefault(REWARD_TERM + name, np.zeros((self._slots, 2)))
            self._add(REWARD_TERM + name, values.sum(1, keepdims=True) / acted.sum(1, keepdims=True).clip(1), "sum")

    def contributions(self, name: str, agents: int) -> np.ndarray:
        """Values that are not each agent's own are the scene's."""
        values = self.latest[name]
        if values.shape[1] == agents:
            return values
        count = (~np.isnan(values)).sum(1, keepdims=True)
        divisor = count.clip(1) if self._metrics[name].over_steps == "mean" else 1
        return np.where(count > 0, np.nansum(values, 1, keepdims=True) / divisor, np.nan)

    def columns(self, slots: np.ndarray) -> dict[str, np.ndarray]:
        found = {}
        for name, totals in self.totals.items():
            value, count = totals[slots].T
            is_mean = name in self._metrics and self._metrics[name].over_steps == "mean"
            found[name] = np.where(count > 0, value / count.clip(1) if is_mean else value, np.nan)
        return found

    def _add(self, name: str, values: np.ndarray, how: Reduction) -> None:
        (total, count), given = self.totals[name].T, (~np.isnan(values)).sum(1)
        if how in _COMBINE:
            total[:] = _COMBINE[how](np.where(count > 0, total, np.nan), _COMBINE[how].reduce(values, 1))  # type: ignore[attr-defined]
        elif how == "last":
            total[given > 0] = (np.nansum(values, 1) / given.clip(1))[given > 0]
        else:
            total += np.nansum(values, 1)
        count += given
