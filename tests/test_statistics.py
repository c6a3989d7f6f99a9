import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.coverage import STATISTICS, coverage, simulate
from marl_pipeline.stats import intervals
from marl_pipeline.stats.comparison import compare, holm
from marl_pipeline.stats.convergence import trend


@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize("statistic", STATISTICS)
def test_intervals_cover_the_truth(seeds, statistic):
    covered = coverage("seeds differ", seeds, STATISTICS[statistic], trials=250)
    assert 0.92 <= covered["ours"] < 1  # 0.92 is two standard errors of 250 trials below 0.95
    assert covered["ours"] > covered["percentile"]


def test_with_only_seeds_varying_the_interval_is_students():
    seed_means = np.array([60.0, 65, 73, 71])
    estimate = intervals.estimate(np.repeat(seed_means[:, None], 50, axis=1), resamples=20_000)
    assert estimate.interval == pytest.approx(stats.ttest_1samp(seed_means, 0).confidence_interval(), abs=0.15)


def test_the_interquartile_mean_ignores_both_tails():
    assert intervals.interquartile_mean(np.array([[-200.0, 1, 2, 3], [4, 5, 6, 100]])) == 3.5


def test_one_episode_has_no_interval():
    assert np.isnan(intervals.estimate(np.array([[3.0]])).interval).all()


def test_holm_by_hand():
    assert holm(np.array([0.04, 0.01, 0.03, 0.9])) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def compared(first, second):
    return compare({"a": pd.DataFrame(first), "b": pd.DataFrame(second)}, [("a", "b")]).iloc[0]


def test_pairing_finds_a_small_difference_among_very_different_scenes():
    random = np.random.default_rng(0)
    scenes = random.normal(0, 50, 300)
    first, second = (scenes + shift + random.normal(0, 1, (5, 300)) for shift in (1, 0))
    row = compared(first, second)
    assert (row["verdict"], row["probability_of_improvement"]) == ("better", 1)
    assert 0.5 < row["difference_low"] < 1 < row["difference_high"] < 1.5
    assert compared(second, first)["verdict"] == "worse"
    assert compared(first[:2], second)["verdict"] == "inconclusive: too few seeds"
    assert compared(first, first)["verdict"] == "inconclusive"


def test_equal_variants_are_rarely_told_apart():
    random = np.random.default_rng(0)
    experiments = (simulate(random, "seeds differ", 6, 100) for _ in range(150))
    verdicts = [compared(scores[:3], scores[3:])["verdict"] for scores in experiments]
    assert verdicts.count("inconclusive") >= 0.95 * len(verdicts)


def test_the_p_value_is_the_level_at_which_the_interval_reaches_zero():
    estimate = intervals.Estimate(3.0, (intervals.Variance(1.0, 4),))
    assert estimate.p_value == pytest.approx(2 * stats.t.sf(3, 4))


@pytest.mark.parametrize(
    ("curve", "verdict"),
    [
        (70 * (1 - np.exp(-np.arange(40) / 4)), "levelled off"),
        (np.arange(40.0), "still rising"),
        (-np.arange(40.0), "falling"),
        (np.array([0, 50, 50, 50, 50, 50, 30, 60, 70, 40]), "unclear"),
        (np.arange(9.0), "too few checkpoints"),
    ],
)
def test_the_trend_of_a_curve(curve, verdict):
    assert trend(curve)[1] == verdict
