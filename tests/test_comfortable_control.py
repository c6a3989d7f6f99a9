"""The jerk limit, emergency braking, and the envelope in a motorway's queues."""

import numpy as np
import pytest
import torch
from support import condition, refusal, started

from marl_pipeline.evaluation.rollout import evaluate
from marl_pipeline.tasks.merge.drivers.scripted import OneTrackDriver
from marl_pipeline.tasks.merge.safety.onboard import DETECTION, sensed
from marl_pipeline.tasks.merge.sensing.tracker import MOST_TRACKS
from marl_pipeline.tasks.merge.settings.task import MergeTask
from marl_pipeline.tasks.merge.state import BRAKE, FASTER, IDLE, LEFT, SLOWER

GENTLE = {"target_speeds": list(range(0, 31, 3)), "acceleration_limits": [-3.9, 2.3], "jerk_limit": 3.8}
ALONE = {"cavs": 1, "hdvs": 0, "road": {"merge": 2000}, "duration": 40}
GUARDED = GENTLE | {"scenario": "motorway", "supervisor": "envelope", "emergency_braking": 8}


def speeds_under(actions, **task):
    env = started("test", count=1, **ALONE, **task)
    speeds = [env.cars["speed"][0, 0]]
    for action in actions:
        env.step(torch.tensor([[action]]))
        speeds.append(env.cars["speed"][0, 0])
    return np.array(speeds), env


def test_any_changes_of_speed_are_comfortable_under_the_limit_and_not_without():
    actions = np.random.default_rng(0).choice([FASTER, SLOWER, IDLE], 40).repeat(4)
    speeds, env = speeds_under(actions, **GENTLE)
    assert 3.7 < abs(np.diff(speeds, 2)).max() * 25 <= 3.8 + 1e-9
    assert env.outcomes([0])["comfortable"] == 1
    assert speeds_under(actions, **GENTLE | {"jerk_limit": None})[1].outcomes([0])["comfortable"] == 0


def test_it_stops_gently_and_never_rolls_back():
    speeds, env = speeds_under([SLOWER] * 80, **GENTLE)
    assert (speeds.min() >= 0, speeds[-1] < 0.01, env.outcomes([0])["comfortable"]) == (True, True, 1)


def test_emergency_braking_acts_at_once_and_is_no_choice_of_the_drivers():
    speeds, env = speeds_under([FASTER] * 3 + [BRAKE] * 20, emergency_braking=8, **GENTLE)
    assert np.diff(speeds)[3:12] == pytest.approx(-1.6)
    assert speeds[-1] == pytest.approx(0, abs=1e-9)
    assert not env.observe().legal[..., BRAKE].any()
    with pytest.raises(ValueError, match="from 0 to 4, not 5"):
        speeds_under([BRAKE])


@pytest.mark.parametrize(("backend", "tolerance"), [("highway_env", 1e-9), ("sumo", 0.05)])
def test_every_backend_has_the_same_controller(backend, tolerance):
    actions = [FASTER] * 4 + [BRAKE] * 3 + [IDLE] * 3 + [SLOWER] * 8 + [FASTER] * 8
    ours, theirs = (speeds_under(actions, backend=one, emergency_braking=7, **GENTLE) for one in ("compiled", backend))
    theirs[1].close()
    assert theirs[0] == pytest.approx(ours[0], abs=tolerance)


@pytest.mark.parametrize("braking", [None, 8])
def test_the_envelope_stops_a_full_throttle_cav_before_the_lanes_end(braking):
    task = MergeTask(
        cavs=1, hdvs=0, road={"kind": "lane_drop"}, supervisor="envelope", emergency_braking=braking, **GENTLE
    )
    rows = evaluate(OneTrackDriver(FASTER), condition(task, 16))
    assert (rows["crashed"].sum(), rows["overrides"].sum() > 0) == (0, True)


def jam(**task):
    """Both through lanes stand still around a CAV on the ramp, at full speed. Another waits 110 m up the ramp."""
    env = started("test", count=1, **GUARDED | {"scenario": None}, humans="motorway", lane_change_duration=5,
                  through_lanes=2, cavs=2, hdvs=60, road={"kind": "lane_drop", "approach": 1000}, **task)  # fmt: skip
    cars, ramp = env.cars[0], np.flatnonzero(env.layout.lanes["merging"])[0]
    cars["x"][:62], cars["speed"][:62] = [0, 110, *(7.0 * (np.arange(60) // 2 - 15))], [30] + [0] * 61
    cars["y"][:62], cars["lane"][:62] = [8, 8, *[0, 4] * 30], [ramp, ramp, *[0, 1] * 30]
    cars["target_lane"], cars["shift"] = cars["lane"], 0
    cars["target_speed"][:2], cars["speed_index"][:2] = [30, 0], [10, 0]
    env.scenes["tracked"], cars["age"] = 0, 0
    env.observe()
    return env


@pytest.mark.parametrize("sensing", [None, {"position_noise": 0.1}])
def test_a_jam_in_other_lanes_does_not_hide_a_queue_in_ones_own(sensing):
    env = jam(sensing=sensing)
    assert env.scenes["vehicles"][0] > MOST_TRACKS
    tracks = env.tracker.tracks[0, 0, : env.tracker.counts[0, 0]]
    assert (tracks["x_now"] > 100).sum() == 1
    detections = sensed(env)["detections"][0, 0]
    assert detections[:, DETECTION.index("present")].sum() == len(tracks) == 9


def test_one_that_is_changing_lanes_is_never_hidden():
    env = jam()
    env.cars["target_lane"][0, 60] = 1
    env.observe()
    assert env.cars["x"][0, 60] in env.tracker.tracks["x_now"][0, 0, : env.tracker.counts[0, 0]]


def test_a_cav_that_comes_onto_the_road_has_lost_none_of_its_neighbours():
    lossy, exact = (started("test", count=8, **GUARDED, sensing={"dropout": lost}) for lost in (0.9, 1e-9))
    assert lossy.tracker.counts.sum() > 50
    assert np.array_equal(lossy.tracker.counts, exact.tracker.counts)


def test_a_cav_does_not_wait_for_one_that_waits_for_it():
    env = jam()
    cars = env.cars[0]
    cars["x"][2:62] = np.minimum(cars["x"][2:62], 0) - np.arange(60) * 7
    cars["x"][3], cars["shift"] = 110 - 6.2, 0
    env.scenes["tracked"] = 0
    env.observe()
    env.step(torch.tensor([[SLOWER, LEFT]]))
    assert env.executed[0, 1] == LEFT


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ({"emergency_braking": 8}, "no supervisor takes it"),
        ({"jerk_limit": 4, "control": "continuous"}, "control is continuous"),
        (GUARDED | {"emergency_braking": 2}, "must be at least the braking"),
        ({"jerk_limit": 0}, "task.jerk_limit"),
    ],
)
def test_keys_that_would_not_act_are_refused(task, message):
    refusal({"task": task}, message)
