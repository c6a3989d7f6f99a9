"""How often three kinds of 95% interval hold the true score, in simulated experiments."""

import math

import numpy as np
import typer
from scipy import stats

from marl_pipeline.stats import intervals
from marl_pipeline.stats.intervals import Statistic

SCENES, RESAMPLES = 200, 200
# The standard deviation of a seed's skill, and the mean crash rate.
WORLDS = {"seeds differ": (4.0, 0.01), "seeds alike": (0.5, 0.01), "many crashes": (1.5, 0.1)}
STATISTICS = {"mean": intervals.mean, "IQM": intervals.interquartile_mean}


def simulate(random: np.random.Generator, world: str, seeds: int, scenes: int = SCENES) -> np.ndarray:
    """Returns shaped like the merge task's: easy and hard scenes, better and worse seeds, and rare costly crashes."""
    spread, crash_rate = WORLDS[world]
    returns = (
        70 + random.normal(0, spread, (seeds, 1)) - random.gamma(4, 4, scenes) + random.normal(0, 4, (seeds, scenes))
    )
    crashed = random.random((seeds, scenes)) < crash_rate * random.gamma(4, 1 / 4, (seeds, 1))
    return np.where(crashed, random.normal(-30, 30, (seeds, scenes)), returns)


def percentile_interval(random: np.random.Generator, scores: np.ndarray, statistic: Statistic) -> tuple[float, float]:
    """The usual bootstrap: resample seeds and scenes together, and take the middle 95%."""
    seeds, scenes = scores.shape
    picked = scores[
        random.integers(seeds, size=(RESAMPLES, seeds, 1)), random.integers(scenes, size=(RESAMPLES, 1, scenes))
    ]
    low, high = np.quantile(statistic(picked), [0.025, 0.975])
    return low, high


def welch_interval(estimate: intervals.Estimate) -> tuple[float, float]:
    """One t for the summed variance, at Satterthwaite's degrees of freedom."""
    total = sum(part.value for part in estimate.variances)
    freedom = total**2 / sum(part.value**2 / part.freedom for part in estimate.variances)
    half_width = stats.t.isf(0.025, freedom) * math.sqrt(total)
    return estimate.value - half_width, estimate.value + half_width


def coverage(world: str, seeds: int, statistic: Statistic, trials: int) -> dict[str, float]:
    random = np.random.default_rng(seeds)
    truth = statistic(np.concatenate([simulate(random, world, 20, 20) for _ in range(5000)]))
    hits = dict.fromkeys(("percentile", "Welch", "ours"), 0)
    for _ in range(trials):
        scores = simulate(random, world, seeds)
        estimate = intervals.estimate(scores, statistic, RESAMPLES)
        found = percentile_interval(random, scores, statistic), welch_interval(estimate), estimate.interval
        for method, (low, high) in zip(hits, found, strict=True):
            hits[method] += bool(low <= truth <= high)
    return {method: count / trials for method, count in hits.items()}


def main(trials: int = 1000) -> None:
    print(f"{'world':13} {'of':5} {'seeds':>5} {'percentile':>10} {'Welch':>10} {'ours':>10}")
    for world in WORLDS:
        for name, statistic in STATISTICS.items():
            for seeds in (3, 5, 10):
                shares = coverage(world, seeds, statistic, trials).values()
                print(f"{world:13} {name:5} {seeds:5}", *(f"{share:10.1%}" for share in shares), flush=True)


if __name__ == "__main__":
    typer.run(main)
