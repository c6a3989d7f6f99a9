"""Messages between CAVs, and what plug-ins keep between decisions."""

import numpy as np
import pytest
import torch
from support import check_exact_resume, cli, condition, driver, plan, refusal, started

from marl_pipeline.config.experiment import load_experiment
from marl_pipeline.config.problems import BadSettings
from marl_pipeline.config.search_space import search_spaces
from marl_pipeline.evaluation.rollout import evaluate
from marl_pipeline.tasks.extras import Description
from marl_pipeline.tasks.merge.settings.task import MergeTask

FAULTS = {"position_noise": 2, "speed_noise": 1, "dropout": 0.3, "delay": 0.4}
HEARD, AHEAD, TARGET_SPEED, AGE = 0, 1, 5, 6
PARTS = """
from dataclasses import replace
import numpy as np
from marl_pipeline.merge import MessageSettings, MetricSettings, ObservationSettings, RewardSettings

class Counted(ObservationSettings):
    def spaces(self, published):
        return replace(published, observation_size=published.observation_size + 2)
    def feature_names(self, published):
        return [*published, "own looks", "looks"]
    def observe(self, traffic, published):
        own, every = traffic.agent_state("looks"), traffic.scene_state("looks")
        own += 1
        every += 1
        return np.dstack([published, own, np.broadcast_to(every[:, None], own.shape)])

class Table(ObservationSettings):
    def spaces(self, published):
        return replace(published, observation_size=25)
    def observe(self, traffic, published):
        return published[..., :25]

class Misnamed(Table):
    def feature_names(self, published):
        return ["one"]

class Growing(RewardSettings):
    def rewards(self, traffic, published):
        paid = traffic.agent_state("looks")
        paid += 0.5
        return paid

class Steps(MetricSettings):
    def measure(self, traffic):
        steps = traffic.scene_state("looks")
        steps += 1
        return steps

class Named(MessageSettings):
    def payload_names(self):
        return ["number", "sent"]
    def payload(self, traffic, observations):
        sent = traffic.agent_state("sent")
        sent += 1
        return np.dstack([traffic.cavs(traffic.number), sent])
"""


@pytest.fixture
def parts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "parts.py").write_text(PARTS)


def after(steps, count=50, action=1, **task):
    env = started("validation", count=count, **{"cavs": 3, "hdvs": 2} | task)
    for _ in range(steps):
        seen = env.step(torch.full((count, env.agents), action)).observation
    return env, seen.features[..., 25:].numpy().reshape(count, env.agents, task["messages"].get("senders", 4), -1)


@pytest.mark.parametrize("backend", ["compiled", "highway_env", "sumo"])
def test_a_cav_hears_the_true_state_and_intention_of_the_nearest(backend):
    env, rows = after(1, 2, action=4, backend=backend, messages={"range": 1000}, sensing=FAULTS)
    cavs = env.cars[:, :3]
    for scene, cav in np.ndindex(2, 3):
        others = sorted(np.delete(cavs[scene], cav), key=lambda other: abs(other["x"] - cavs[scene, cav]["x"]))
        own = cavs[scene, cav]
        expected = [[1, (one["x"] - own["x"]) / 150, (one["target_speed"] - own["speed"]) / 45, 0] for one in others]
        np.testing.assert_allclose(
            rows[scene, cav][:, [HEARD, AHEAD, TARGET_SPEED, AGE]], [*expected, [0] * 4, [0] * 4], atol=1e-6
        )
    assert set(cavs["target_speed"].ravel()) == {20}


def test_range_delay_and_loss_are_as_stated():
    env, rows = after(1, messages={"range": 60})
    gaps = np.hypot(*(env.cars[name][:, :3, None] - env.cars[name][:, None, :3] for name in "xy"))
    assert (rows[..., HEARD].sum(-1) >= (gaps <= 60).sum(-1) - 1).all()
    assert 0 < abs(rows[..., AHEAD]).max() * 150 < 61
    assert not after(2, messages={"delay": 0.5})[1].any()
    assert set(after(3, messages={"delay": 0.5, "range": 999})[1][:, :, :2, AGE].ravel()) == {np.float32(0.6)}
    ages = after(6, 2000, messages={"loss": 0.3, "range": 999})[1][:, :, :2, AGE]
    shares = [np.isclose(ages, age).mean() for age in (0, 0.2, 0.4)]
    assert shares == pytest.approx([0.7, 0.21, 0.063], abs=0.015)
    assert abs(np.corrcoef(ages[:, 0, 0], ages[:, 1, 0])[0, 1]) < 0.06


def test_messages_bring_the_tracks_nearer_to_the_truth_and_detections_those_of_humans():
    def errors(messages):
        env = started("validation", count=300, cavs=5, hdvs=4, sensing=FAULTS, tracker=True, messages=messages)
        for _ in range(8):
            env.step(torch.ones(300, env.agents, dtype=torch.int64))
        tracks, there = env.tracker.tracks, np.arange(env.tracker.tracks.shape[2]) < env.tracker.counts[..., None]
        true = env.cars[np.arange(300)[:, None, None], tracks["number"]]
        miss, there = abs(tracks["x_now"] - true["x"]), there & env.scenes["running"][:, None, None]
        return [miss[there & ((true["kind"] == 0) == of_cavs)].mean() for of_cavs in (True, False)]

    none, plain, shared = map(errors, (None, {}, {"detections": 8}))
    assert plain[0] < 1e-9 < 0.5 < none[0]
    assert shared[1] < 0.95 * none[1] == pytest.approx(0.95 * plain[1])
    assert errors({"loss": 1}) == none


def test_a_scene_hears_the_same_whatever_runs_beside_it():
    messages = {"loss": [0, 1], "delay": [0, 0.4], "detections": 2}
    task = MergeTask(
        inflow={}, duration=6, sensing=FAULTS, messages=messages, supervisor="envelope", target_speeds=[0, 15, 30]
    )
    together = evaluate(driver("random"), condition(task, 6))
    assert together.iloc[[4]].reset_index(drop=True).equals(evaluate(driver("random"), condition(task, 1, seeds=[4])))


def test_a_plug_in_has_its_own_payload(parts):
    env, rows = after(3, messages={"name": "parts.py:Named", "delay": 0.2, "range": 999})
    assert (rows[:, :, :2, -2] == env.radio.heard[:, :, :2, 0]).all()
    assert set(rows[:, :, :2, -1].ravel()) == {3}
    assert Description.of(env.task).feature_names()[-2:] == ["sender4.number", "sender4.sent"]


def test_state_counts_each_decision_once_and_starts_afresh_for_an_episode_or_an_agent(parts):
    task = {"inflow": {"main": 2400}, "road": {"approach": 40, "curve": 20, "merge": 30, "exit": 20}, "hdvs": None}
    task |= {"observation": "parts.py:Counted", "reward": "parts.py:Growing", "supervisor": "joint"}
    env = started(
        "validation", count=6, metrics={"steps_seen": {"name": "parts.py:Steps", "over_steps": "last"}}, **task
    )
    newcomers = 0
    for decision in range(60):
        ages, was_there = env.cavs_by_seat()["age"], env.seen[2].copy()
        step = env.step(torch.ones(6, env.agents, dtype=torch.int64))
        assert (step.reward.numpy() == 0.5 * (ages + 1))[was_there].all()
        newcomers += (step.observation.alive.numpy() & ~was_there).sum()
        free = np.union1d(np.flatnonzero(step.terminated), [decision % 2] if decision % 7 == 0 else []).astype(int)
        assert (env.outcomes(free)["steps_seen"] == env.scenes["decisions"][free]).all()
        features, _, alive = (one.numpy() for one in env.reset(free, free + 6 * decision))
        assert (features[..., -2] == env.cavs_by_seat()["age"] + 1)[alive].all()
        assert (features[..., -1] == env.scenes["decisions"][:, None] + 1)[alive].all()
    assert newcomers > 10
    assert Description.of(env.task).feature_names()[-1] == "looks"


def test_a_run_with_messages_and_state_resumes_exactly(parts, tmp_path):
    task = {"density": "easy", "duration": 3, "sensing": FAULTS, "tracker": True}
    task |= {"messages": {"name": "parts.py:Named", "loss": 0.3, "delay": 0.4, "detections": 2}}
    task |= {"observation": "parts.py:Counted", "reward": "parts.py:Growing"}
    planned = plan(
        task=task, learner={"parallel_scenes": 5, "width": 8}, train={"episodes": 24, "checkpoint_every": 12}
    )
    check_exact_resume(planned, tmp_path, 12)


def test_a_variant_that_lacks_a_swept_key_is_flat_and_still_compared():
    sweep = {"test.conditions": {"loss": {"sweep": {"messages.loss": [0, 0.5]}}}, "compare.conditions": ["loss"]}
    variants = {"talking": {"task.messages.range": 200}, "silent": {}}
    talking, silent = load_experiment(None, sweep | {"variants": variants}).variants.values()
    assert [one.task.messages.loss for one in talking.test_conditions[1:]] == [(0, 0), (0.5, 0.5)]
    assert [(one.name, one.task) for one in silent.test_conditions[1:]] == [
        (name, silent.test_conditions[0].task) for name in ("loss=0", "loss=0.5")
    ]
    refusal(sweep, "task.messages is empty")
    refusal({"test.conditions.loss.sweep": {"messages.loss": [0, 2]}, "variants": variants}, "less than or equal to 1")
    refusal({"test.conditions.lossy.task.messages.loss": 0.5, "variants": variants}, "for the variant silent")
    refusal({"task.messages.detections": 2}, "the sensors are perfect")
    refusal({"task.messages": {}, "test.conditions.d.sweep": {"messages.detections": [0, 2]}}, "sensors are perfect")


def test_a_flat_line_turns_no_messages_on_and_hides_no_mistake(parts, tmp_path):
    variants = {"talking": {"task.messages.range": 200}, "silent": {}}
    sweep = {"test.conditions.loss.sweep": {"messages.loss": [0, 0.5]}, "variants": variants}
    experiment = load_experiment(None, sweep | {"task.observation": "parts.py:Table"})
    assert not any(one.task.messages for one in experiment.variants["silent"].test_conditions)
    assert "silent is a flat line in the sweep loss: task.messages is empty." in experiment.notes
    variants = {
        "a": {"task.supervisor": "envelope", "task.target_speeds": [0, 10, 20]},
        "b": {"task.supervisor": "priority"},
    }
    refusal({"test.conditions.s.sweep": {"supervisor.name": ["joint", "envelope"]}, "variants": variants}, "variants.b")
    (tmp_path / "params.yaml").write_text("test: {conditions: {d: {sweep: {sensing.dropuot: [0, 0.9]}}}}")
    assert "Did you mean sensing.dropout" in cli(tmp_path, "evaluate", "idle", "--condition", "d=0.9", succeeds=False)


def test_rows_are_in_the_order_that_late_messages_give_and_not_the_true_one():
    def distances(senders):
        rows = after(12, 200, action=4, cavs=6, hdvs=1, messages={"delay": 2, "range": 999, "senders": senders})[1]
        return abs(rows[rows[:, :, -1, HEARD] > 0][..., AHEAD])

    every = distances(5)
    assert len(every) > 100
    assert (np.diff(every) >= 0).all()
    np.testing.assert_array_equal(distances(2), every[:, :2])


@pytest.mark.parametrize(("noise", "field", "truth"), [("lateral_noise", "y", "y"), ("speed_noise", "vx", "speed")])
def test_messages_mend_a_track_whose_position_along_the_road_is_exact(noise, field, truth):
    env, _ = after(1, hdvs=0, sensing={noise: 1}, tracker=True, messages={})
    tracks, there = env.tracker.tracks, np.arange(env.tracker.tracks.shape[2]) < env.tracker.counts[..., None]
    true = env.cars[np.arange(50)[:, None, None], tracks["number"]]
    np.testing.assert_allclose(tracks[field][there], true[truth][there], atol=0.01)


def test_what_would_fail_after_training_or_flatter_a_search_is_refused(parts):
    refusal({"task.observation": "parts.py:Misnamed"}, "has 25 features, and feature_names gives 1")
    with pytest.raises(BadSettings, match="the easiest would win"):
        search_spaces(load_experiment(None, {"task.messages": {}, "tune.space": {"task.messages.loss": [0, 0.9]}}))
    refusal({"plot.rows": ["idm"], "test.baselines": False}, "'idm' is not one of default")
