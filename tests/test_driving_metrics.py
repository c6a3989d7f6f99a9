"""The metrics of safety, comfort and the humans, against the true state; and people's own."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from support import EXAMPLES, cli, condition, driver, refusal, started, tiny_study

from marl_pipeline.core.tables import read_table
from marl_pipeline.evaluation.rollout import evaluate
from marl_pipeline.tasks.merge import state
from marl_pipeline.tasks.merge.parts import MetricSettings
from marl_pipeline.tasks.merge.settings.task import MergeTask

HERE = f"{__name__}:Speeds"


class Speeds(MetricSettings):
    of: str = "agents"

    def measure(self, traffic):
        humans = np.where(traffic.is_cav, np.nan, traffic.speed)
        shapes = {"agents": traffic.cavs(traffic.speed), "humans": humans, "scenes": traffic.time, "wrong": np.zeros(3)}
        return shapes[self.of]


def watched(name, scene, **task):
    """An episode's row, and each field of its true states as [decisions + 1, vehicles]."""
    states = []
    row = evaluate(
        driver(name), condition(MergeTask(**task), 1, seeds=[scene]), lambda env, _: states.append(env.traffic())
    )
    there = states[0].present[0]
    fields = "x", "speed", "heading", "lane", "is_cav"
    return row.iloc[0], [np.array([getattr(one, name)[0, there] for one in states]) for name in fields]


@pytest.mark.parametrize("scene", range(4))
def test_the_metrics_equal_a_plain_computation(scene):
    row, (x, speed, heading, lane, is_cav) = watched("random", scene, supervisor_horizon=8, duration=12)
    cavs, along = is_cav[0], speed * np.cos(heading)
    assert not row["crashed"]
    acceleration = np.diff(speed[:, cavs], axis=0) * 5
    assert row["hard_braking"] == pytest.approx((acceleration < -4).mean(), abs=1e-6)
    assert row["rms_jerk"] == pytest.approx(np.sqrt(((np.diff(acceleration, axis=0) * 5) ** 2).mean()))
    assert row["hdv_mean_speed"] == pytest.approx(speed[1:, ~cavs].mean())
    assert row["hdv_stalled"] == (speed[1:, ~cavs].min() < 2)
    ttc, drac = [10], [0]
    for t, cav in np.ndindex(len(x) - 1, cavs.sum()):
        t += 1
        ahead = [(x[t, i], along[t, i], 5) for i in np.flatnonzero((lane[t] == lane[t, cav]) & (x[t] > x[t, cav]))]
        if ahead := ahead + [(420, 0, 3.5)] * int(lane[t, cav] == 1):
            its_x, its_speed, lengths = min(ahead)
            if (closing := along[t, cav] - its_speed) > 0:
                ttc.append((gap := max(its_x - x[t, cav] - lengths, 1e-9)) / closing)
                drac.append(min(closing**2 / 2 / gap, 20))
    assert (row["min_ttc"], row["max_drac"]) == pytest.approx((min(ttc), max(drac)), abs=1e-5)
    waits = ((lane == 1) & (x >= 320)).sum(0)[cavs & (lane[0] == 1) & (lane[-1] == 0)] / 5
    assert row["time_to_merge"] == pytest.approx(waits.mean())


def crash_between(cav, other, action=state.IDLE):
    """Each is (x, y, speed), on a road of two through lanes. The other cannot brake or turn in time."""
    env = started("test", count=1, cavs=1, hdvs=1, through_lanes=2)
    for car, (x, y, speed) in zip(env.cars[0], (cav, other), strict=False):
        car["x"], car["y"], car["speed"], car["target_speed"], car["lane_change_gain"] = x, y, speed, speed, 1e9
        car["lane"] = car["target_lane"] = y // 4
    while not (step := env.step(torch.full((1, 1), action))).terminated:
        assert not step.truncated
    return {name: values[0] for name, values in env.outcomes(np.array([0])).items()}


def test_a_cav_is_at_fault_if_it_runs_into_something_or_is_changing_lanes():
    cases = [
        (crash_between((50, 0, 30), (60, 0, 5)), "CAV hit HDV", 1),
        (crash_between((60, 0, 10), (50, 0, 35)), "HDV hit CAV", 0),
        (crash_between((52, 4, 25), (50, 0, 25), state.LEFT), "HDV hit CAV", 1),
    ]
    assert [(row["crash"], row["at_fault"]) for row, *_ in cases] == [case[1:] for case in cases]
    assert (cases[0][0]["min_ttc"], cases[0][0]["max_drac"]) == pytest.approx((0, 20), abs=0.05)
    assert not any(row["hdv_crashed"] for row, *_ in cases)  # that is for crashes among the humans


def test_braking_at_a_limit_of_four_is_not_hard():
    limited = (MergeTask(acceleration_limits=[low, 2], duration=2) for low in (-4, -4.01))
    assert [evaluate(driver("brake"), condition(task))["hard_braking"].max() for task in limited] == [0, 1]


def test_the_jerk_term_costs_in_training_only():
    rewards = []
    for weight in (0, 0.01):
        env = started("test", count=2, reward={"kind": "local", "jerk": weight})
        steps = [env.step(torch.full((2, 6), action)) for action in (state.IDLE, state.SLOWER)]
        rewards.append((steps[1].reward[:, 0].numpy(), steps[1].score))
    np.testing.assert_allclose(rewards[0][0] - rewards[1][0], 0.01 * env.traffic().jerk[:, 0] ** 2, rtol=1e-5)
    assert abs(env.traffic().jerk[:, 0]).min() > 20
    assert torch.equal(rewards[0][1], rewards[1][1])


@pytest.mark.parametrize("inflow", [None, {"main": 900}])
def test_a_plug_in_metric_is_reduced_as_it_says(inflow):
    metrics = {how: {"name": HERE, "over_steps": how} for how in ("mean", "sum", "min", "max")}
    metrics |= {"slowest": {"name": HERE, "of": "humans", "over_steps": "min"}}
    metrics |= {"end": {"name": HERE, "of": "scenes", "over_steps": "last"}}
    rows = evaluate(driver("brake"), condition(MergeTask(metrics=metrics, inflow=inflow), 150)).dropna(subset="mean")
    np.testing.assert_allclose(rows["sum"], rows["mean"] * rows["cavs"] * rows["length"], rtol=1e-4)
    np.testing.assert_allclose(rows["end"], rows["length"] / 5)
    assert list(rows["slowest"] < 2) == list(rows["hdv_stalled"] == 1)
    assert ((rows["min"] > 9) & (rows["min"] < rows["mean"]) & (rows["mean"] < rows["max"])).all()
    if not inflow:
        np.testing.assert_allclose(rows["mean"], rows["mean_speed"], atol=1e-5)


def test_a_plug_in_metric_of_the_wrong_shape_or_name_is_refused():
    with pytest.raises(ValueError, match=r"Speeds must return an array of shape .*\(128, 6\).*, not \(3,\)"):
        evaluate(driver("idle"), condition(MergeTask(metrics={"mine": {"name": HERE, "of": "wrong"}})))
    for name, message in [("min_ttc", "built-in"), ("scene", "built-in"), ("my gap", "cannot name a column")]:
        refusal({"task": {"metrics": {name: HERE}}}, message)
    refusal({"task": {"metrics": {"mine": "speed"}}}, "file.py:Class")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"select.limits": {"jerk": 6}}, "select.limits.jerk: .*rms_jerk"),
        ({"select.limits": {"length": 6}}, r"write \{max: 6\} or \{min: 6\}"),
        ({"select.limits": {"hard_braking": 5}}, "5% is 0.05"),
        ({"select.limits": {"min_ttc": {"min": 3, "max": 1}}}, "min is above max"),
        ({"select.limits": {"min_ttc": "soon"}}, "select.limits.min_ttc: .*number"),
        ({"select": {"limits": {"min_ttc": 1}, "rule": "last"}}, "would do nothing"),
        ({"test.conditions.a.sweep": {"sensing.delay": [0.2]}}, "2 to 100 values"),
        ({"test.conditions.a.sweep": {"sensing.delay": [0, 0.0]}}, "more than once"),
        ({"test.conditions.a.sweep": {"sensing.delay": [0, 9]}}, "a.sweep.sensing.delay: .* 5"),
        ({"test.conditions.a.sweep": {"sensing.dealy": [0, 1]}}, "delay"),
        ({"test.conditions.a.sweep": {"cavs": [1, 2], "hdvs": [1, 2]}}, "takes one key"),
        ({"test.conditions.a.sweep": {"reward.collision": [1, 200]}}, "changes nothing that is scored"),
        ({"test.conditions.a.sweep": {"sumo.car_following": ["idm", "krauss"]}}, "changes nothing that is scored"),
        ({"test.conditions.a.sweep": {"observed_vehicles": [3, 5]}, "learner.encoder": "flat"}, "what agents see"),
    ],
    ids=str,
)
def test_impossible_limits_and_sweeps_are_refused(overrides, message):
    refusal(overrides, message)


@pytest.mark.soak
@pytest.mark.tools
def test_own_metrics_limits_and_sweeps_reach_the_report(tmp_path):
    for file in ("metric.py", "reward.py"):
        shutil.copy(EXAMPLES / file, tmp_path)
    overrides = {
        "task": {"inflow.main": 1500, "duration": 8, "reward": "reward.py:Comfort"},
        "task.metrics.tailgating": "metric.py:Tailgating",
        "select.limits": {"rms_jerk": 1e-9, "tailgating": {"max": 1}},
        "test": {"episodes": 12, "baselines": True, "conditions.share.sweep": {"task.inflow.cav_share": [0, 0.5, 1]}},
        "test.conditions.sumo.sweep": {"sumo.car_following": ["idm", "krauss"]},
        "compare": {"baseline": "idle", "metrics": ["tailgating", "min_ttc"], "conditions": ["main", "share=1"]},
        "plot": {"formats": ["svg"], "videos": 1, "style": "page"},
    }
    assert "outside select.limits" in cli(tiny_study(tmp_path, overrides), "run")
    results = tmp_path / "results"
    episodes, swept = read_table(results / "test/episodes.csv"), read_table(results / "plot/tables/sweeps.csv")
    points = swept.query("sweep == 'share' and metric == 'throughput' and driver.isna()")
    means = episodes.groupby("condition")["throughput"].mean()
    assert list(points["value"].astype(float)) == [0, 0.5, 1]
    assert list(points["mean"]) == pytest.approx(list(means[["share=0", "share=0.5", "share=1"]]))
    assert ((points["low"] < points["mean"]) & (points["mean"] < points["high"])).all()
    for figure, words in {
        "sweep_share": "Tailgating",
        "sweep_sumo_further": "krauss",
        "training_reward_terms": "comfort",
    }.items():
        assert words in (results / f"plot/figures/{figure}.svg").read_text()
    verdicts = read_table(results / "plot/tables/verdicts.csv")
    assert len(verdicts[["condition", "metric"]].drop_duplicates()) == 4
    assert "Hard braking" in (results / "plot/tables/comfort.md").read_text()
    assert len(list((results / "plot/videos").iterdir())) == 1
    log = read_table(results / "train/default/seed-0/episodes.csv")
    assert (log["reward_comfort"] < 0).all()
    pd.testing.assert_series_equal(log["reward_published"], log["return"], check_names=False, atol=1e-3)
    assert "Tailgating" in cli(tmp_path, "evaluate", "results/select/best/default")
    assert "is confirmed" in cli(tmp_path, "verify")
