"""The tracker, the envelope, and supervisors as plug-ins."""

import numpy as np
import pandas as pd
import pytest
import torch
from support import EXAMPLES, cli, condition, driver, refusal, started

import marl_pipeline
from marl_pipeline.commands.loaded_policy import find_policy
from marl_pipeline.config.experiment import load_experiment
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.study import Study
from marl_pipeline.evaluation.rollout import evaluate
from marl_pipeline.policies.saved import save_policy
from marl_pipeline.tasks.extras import Description, Supervision
from marl_pipeline.tasks.merge import state
from marl_pipeline.tasks.merge.drivers.scripted import OneTrackDriver
from marl_pipeline.tasks.merge.safety.onboard import sensed
from marl_pipeline.tasks.merge.sensing.tracker import MOST_TRACKS
from marl_pipeline.tasks.merge.settings.task import MergeTask
from marl_pipeline.tasks.merge.supervision import SupervisorSettings

BARRIER, HERE = f"{EXAMPLES}/supervisor.py:Barrier", f"{__name__}:"
ENVELOPE = {"supervisor": "envelope", "target_speeds": [0, 5, 10, 15, 20, 25, 30]}
FAULTS = {"position_noise": 2, "speed_noise": 1, "dropout": 0.2, "delay": 0.4}
SCALES = np.array([1, 150, 12, 45, 45])
VIEWS = []


class Spy(SupervisorSettings):
    answer: int | None = None

    def correct(self, view, actions):
        VIEWS.append(view)
        return actions if self.answer is None else np.full_like(actions, self.answer)


class Oracle(Spy):
    sees = "truth"


def test_the_tracker_removes_most_of_the_error_of_noise_loss_and_delay():
    task = {"cavs": 2, "hdvs": 0, "road": {"approach": 130, "curve": 190}}
    sensors = [{}, {"sensing": FAULTS}, {"sensing": FAULTS, "tracker": True}]
    envs = [started("validation", count=300, **task, **one) for one in sensors]
    for _ in range(25):
        actions = torch.tensor([[state.SLOWER, state.IDLE]] * 300)
        true, raw, tracked = (env.step(actions).observation.features[..., 5:10].numpy() * SCALES for env in envs)
    assert raw[..., 0].mean() < 0.85 < 0.99 < tracked[..., 0].mean()
    there = (raw[..., 0] * tracked[..., 0]) > 0
    raw_error, error = (np.sqrt(((one - true)[there] ** 2).mean(0)) for one in (raw, tracked))
    assert raw_error[1] > 5 > 1.2 > error[1]
    assert error[3] < 0.8 * raw_error[3]


def test_with_perfect_sensing_tracks_are_the_truth():
    plain, exact, nearly = (
        started("test", count=50, tracker=True, sensing=one).step(torch.ones(50, 6)).observation.features
        for one in (None, {"delay": 0}, {"position_noise": 1e-9})
    )
    assert torch.equal(plain, exact)
    torch.testing.assert_close(plain, nearly)


@pytest.mark.parametrize("sensing", [{}, {"delay": 0.6, "dropout": 0.3}, FAULTS], ids=str)
@pytest.mark.parametrize("limits", [None, [-4, 2]], ids=str)
def test_no_leader_inside_the_bounds_can_make_a_cav_run_into_it(sensing, limits):
    """The CAVs always want to go faster. The HDVs brake as hard as they can, to a crawl, and race off again."""

    def crashes(**supervisor):
        task = {"inflow": {"main": 900, "ramp": 0}, "road": {"kind": "lane_drop", "merge": 900}, "duration": 40}
        task |= {"target_speeds": ENVELOPE["target_speeds"], "acceleration_limits": limits, "sensing": sensing}
        env, random, kinds = started("validation", count=24, **task, **supervisor), np.random.default_rng(0), []
        for _ in range(200):
            cars = env.cars
            humans, turn = cars["kind"] == state.HDV, random.random(cars.shape) < 0.05
            cars["target_speed"][humans & turn] = random.choice([1.5, 35], (humans & turn).sum())
            cars["comfort_acceleration"][humans] = 6
            cars["target_speed"][humans & (cars["speed"] < 3)] = 35
            ended = np.flatnonzero(env.step(torch.full((24, env.agents), state.FASTER)).terminated)
            rows = env.outcomes(ended)
            kinds += list(rows["crash"][rows["hdv_crashed"] != 1])  # a wreck stops faster than the bounds allow
        return [kind for kind in kinds if kind.startswith("CAV hit")]

    assert len(crashes()) > 15
    assert crashes(supervisor={"name": "envelope", "deviations": 4}) == []


@pytest.mark.parametrize("road", [{}, {"kind": "lane_drop"}, {"merge": 30}], ids=str)
def test_it_never_lets_a_cav_meet_the_lanes_end(road):
    rows = evaluate(OneTrackDriver(state.FASTER), condition(MergeTask(cavs=[1, 6], hdvs=0, road=road, **ENVELOPE), 128))
    assert rows["crashed"].sum() == 0
    assert rows["overrides"].min() > 0


def test_it_waits_at_the_lanes_end_for_a_gap_and_then_pulls_out():
    env = started("test", count=1, cavs=2, hdvs=0, duration=60, **ENVELOPE)
    main, ramp = env.cars[0, :2]
    for _ in range(150):  # the other keeps beside it
        main["x"], main["speed"] = ramp["x"] + 1, ramp["speed"]
        assert not env.step(torch.tensor([[state.IDLE, state.LEFT if ramp["x"] > 320 else state.IDLE]])).terminated
    assert (ramp["y"], ramp["speed"]) == pytest.approx((4, 0), abs=0.1)
    assert 390 < ramp["x"] < 412
    for _ in range(60):
        assert not env.step(torch.full((1, 2), state.FASTER)).terminated
    assert (ramp["y"], ramp["x"] > 450) == (pytest.approx(0, abs=0.1), True)


def test_it_knows_only_what_is_sensed():
    blind = MergeTask(cavs=6, hdvs=0, sensing={"dropout": 1}, **ENVELOPE)
    assert evaluate(driver("merge_now"), condition(blind, 64))["crashed"].mean() > 0.3
    assert evaluate(driver("merge_now"), condition(blind.changed({"sensing": None}), 64))["crashed"].mean() == 0


def test_a_scene_scores_the_same_in_any_company_and_on_highway_env():
    task = MergeTask(sensing=FAULTS, tracker=True, duration=6, **ENVELOPE)
    together = evaluate(driver("random"), condition(task, 140))
    apart = evaluate(driver("random"), condition(task, 2, seeds=[133, 7]))
    pd.testing.assert_frame_equal(apart, together.loc[[133, 7]].reset_index(drop=True), check_exact=True)
    reference = evaluate(driver("random"), condition(task.changed({"backend": "highway_env"}), 1, seeds=[7]))
    assert reference["return"][0] == pytest.approx(together["return"][7], abs=1e-5)


def test_naming_a_supervisor_turns_it_on_and_a_horizon_of_zero_turns_it_off(tmp_path):
    assert Description.of(MergeTask(supervisor="priority")).labels()["supervisor"] == "priority 8"
    for task in (MergeTask(supervisor="envelope"), MergeTask().changed({"supervisor": "envelope"})):
        assert (Description.of(task).labels()["supervisor"], Description.of(task).labels()["supervisor_sees"]) == (
            "envelope",
            "sensing",
        )
        assert (
            Description.of(task.changed({"supervisor_horizon": 0}).changed({"density": "easy"})).labels()["supervisor"]
            == "off"
        )
        assert (
            "supervisor joint 8 (sees the truth)"
            in Description.of(task.changed({"supervisor.name": "joint"})).caption()
        )
    output = cli(tmp_path, "check", "--set", "task={supervisor: envelope, supervisor_horizon: 0}")
    assert "envelope is off" in output
    assert "supervisor_switched" not in output
    refusal({"task": {"supervisor": "envelope", "control": "continuous"}}, "cannot guard continuous control")
    refusal({"task.supervisor": "envelop"}, "envelope")
    refusal({"evaluation.task.supervisor": True}, "should be a name")
    sweep = {"test.conditions.each.sweep.supervisor": ["joint", "envelope"]}
    _, *swept = load_experiment(None, sweep | {"task.target_speeds": [0, 30]}).variants["default"].test_conditions
    assert [Description.of(one.task).labels()["supervisor"] for one in swept] == ["joint 8", "envelope"]


def test_a_supervisor_keeps_its_keys_only_while_it_keeps_its_name():
    task = MergeTask(supervisor={"name": "envelope", "braking": 6})
    assert task.changed({"supervisor": "envelope"}) == task
    assert task.changed({"supervisor.name": "priority"}).plain()["supervisor"] == "priority"


@pytest.mark.parametrize("inflow", [None, {"main": 1500}], ids=str)
def test_a_plug_in_sees_the_truth_only_if_it_says_so(inflow):
    for name, sees in (("Spy", "sensing"), ("Oracle", "truth")):
        env = started("test", count=4, supervisor=HERE + name, inflow=inflow)
        for _ in range(20):
            before = env.observe().features.numpy() * np.tile(SCALES, 5)
            env.step(torch.ones(4, env.agents))
        view = VIEWS[-1]
        assert (view.truth is not None, Description.of(env.task).labels()["supervisor_sees"]) == (sees == "truth", sees)
        rows = view.seen[..., 0]
        np.testing.assert_allclose(view.x[view.alive], before[view.alive, 1], atol=1e-3)
        for field, column in ((view.ahead, 6), (view.right, 7), (view.relative_speed, 8)):
            np.testing.assert_allclose(field[rows, 0], before[rows, column], atol=1e-3)


def test_a_plug_ins_actions_are_checked_counted_and_paid_for():
    rewards = []
    for cost in (0, 3):
        supervisor = {"name": HERE + "Spy", "answer": state.SLOWER}
        env = started("test", count=4, supervisor=supervisor, reward={"override": cost})
        rewards.append(env.step(torch.tensor([[state.SLOWER] + [state.IDLE] * 5] * 4)).reward)
    assert list(env.scenes["overrides"]) == list(env.scenes["cavs"] - 1)
    np.testing.assert_allclose((rewards[0] - rewards[1])[:, :4], [[0, 3, 3, 3]] * 4, atol=1e-5)
    with pytest.raises(ValueError, match=r"The actions of .*Spy must be whole numbers from 0 to 4, not 7"):
        started("test", count=1, supervisor={"name": HERE + "Spy", "answer": 7}).step(torch.ones(1, 6))


class Flooring:
    def decide(self, observation, noise, sampled):
        return torch.tensor([1.0, 0]).expand(noise.shape) if noise.dim() == 3 else torch.full(noise.shape, state.FASTER)


@pytest.mark.parametrize("control", ["discrete", "continuous"])
def test_the_barrier_example_keeps_its_distance(control):
    task = MergeTask(inflow={"main": 900, "ramp": 0}, humans={"speed": 16}, road={"kind": "lane_drop"}, control=control)
    alone, guarded = (evaluate(Flooring(), condition(one)) for one in (task, task.changed({"supervisor": BARRIER})))
    assert alone["crashed"].mean() > 0.5
    assert guarded["at_fault"].sum() == 0
    assert set(guarded["supervisor"]) == {"Barrier"}


def test_a_saved_policy_never_runs_a_plug_in_supervisor_by_itself(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    task = MergeTask(supervisor={"name": BARRIER, "rate": 2}).plain()
    save_policy(marl_pipeline.load_policy("best-hard", supervised=True), tmp_path / "mine", {"task": task})
    with pytest.raises(PipelineError, match="whose code is run only if you name it"):
        marl_pipeline.evaluate("mine", {"test.episodes": 2})
    with pytest.raises(PipelineError, match="only if you name it"):
        marl_pipeline.evaluate("mine", {"task.supervisor_horizon": 8})
    named = find_policy(Study.here(), "mine", None, {"task.supervisor": BARRIER}, condition_name="supervisor_switched")
    assert (named.condition.task.supervisor.rate, named.condition.task.supervisor_horizon) == (2, 0)
    for key, value, label in (("supervisor", BARRIER, "Barrier"), ("supervisor_horizon", 0, "off")):
        assert set(marl_pipeline.evaluate("mine", {"test.episodes": 2, f"task.{key}": value})["supervisor"]) == {label}


@pytest.mark.parametrize(
    "overrides",
    [
        {"task.supervisor": "envelope"},
        {"evaluation.task.supervisor": "envelope"},
        {"test.conditions.guarded.task.supervisor": "envelope"},
        {"task": ENVELOPE, "test.conditions.slow.task.target_speeds": [5, 10, 15]},
        {"train.curriculum": [{"episodes": 10, "task": {"supervisor": "envelope"}}]},
    ],
    ids=str,
)
def test_the_envelope_is_refused_where_a_cav_cannot_stop(overrides):
    refusal(overrides, "Start task.target_speeds at 0")


def test_it_is_refused_by_every_other_way_in(tmp_path):
    for policy in ("best-hard", "idle"):
        assert "target_speeds at 0" in cli(
            tmp_path, "evaluate", policy, "--set=task.supervisor=envelope", succeeds=False
        )
    with pytest.raises(ValueError, match="target_speeds at 0"):
        marl_pipeline.parallel_env(supervisor="envelope")
    with pytest.raises(PipelineError, match="target_speeds at 0"):
        marl_pipeline.load_policy("robust-hard").env(target_speeds=[10, 20, 30])


@pytest.mark.parametrize("sensing", [None, FAULTS | {"lateral_noise": 0.3}], ids=str)
@pytest.mark.parametrize("supervisor", ["envelope", {"name": BARRIER, "time_gap": 2}], ids=["envelope", "barrier"])
def test_onboard_they_do_what_they_do_in_the_simulator(sensing, supervisor):
    """In traffic so dense that vehicles come and go, and nearer ones hide others."""
    road = {"through_lanes": 4, "inflow": {"main": 2200, "ramp": 0}, "humans": {"speed": 12}, "sensing": sensing}
    road |= {"target_speeds": [0, 4, 8, 12], "duration": 30, "road": {"kind": "lane_drop", "merge": 400}}
    env = started("validation", count=1, **road, supervisor=supervisor, tracker=True)
    raw = started("validation", count=1, **road)
    onboard, random, most, overridden = Supervision.of(env.task).onboard(), np.random.default_rng(0), 0, 0
    memory = np.zeros((env.agents, onboard.memory_features))
    while env.scenes["running"][0]:
        (observations, legal, alive), inputs = (one[0] for one in raw.seen), sensed(raw)
        proposed, kept = random.choice(5, env.agents, p=[0.002, 0.4, 0, 0.548, 0.05]), memory[alive]
        own, actions = observations[alive], proposed[alive]
        onboard.sense({name: rows[0, alive] for name, rows in inputs.items()}, own, kept)(legal[alive], actions)
        np.testing.assert_allclose(own, env.seen[0][0, alive], atol=1e-6)
        memory[alive], memory[~alive] = kept, 0
        env.step(torch.from_numpy(proposed[None]))
        assert actions.tolist() == env.executed[0, alive].tolist()
        raw.step(torch.from_numpy(env.executed))
        most, overridden = (
            max(most, inputs["detections"][..., 0].sum(-1).max()),
            overridden + (actions != proposed[alive]).sum(),
        )
    assert (env.scenes["vehicles"][0] > MOST_TRACKS, most >= 4 * 2 * 2, overridden > 20) == (True, True, True)


def test_onboard_they_refuse_a_vehicle_of_another_task():
    onboard, other = Supervision.of(MergeTask(**ENVELOPE)).onboard(), sensed(started("test", count=1, cavs=1))
    rows = np.zeros((1, 25), np.float32), np.zeros((1, onboard.memory_features))
    with pytest.raises(ValueError, match="choose among the target speeds"):
        onboard.sense({name: one[0] for name, one in other.items()}, *rows)
    for name, value, message in (("vehicle", 99, "has the lanes 0 to 5"), ("detections", np.nan, "finite numbers")):
        with pytest.raises(ValueError, match=message):
            onboard.sense(onboard.example() | {name: onboard.example()[name] + value}, *rows)
