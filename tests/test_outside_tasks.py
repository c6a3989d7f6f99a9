"""Gymnasium and PettingZoo environments as tasks."""

import re

import gymnasium
import numpy as np
import psutil
import pytest
import torch
from support import ENVS, condition, plan, still_running, trained_policy

from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.seeding import SceneStream
from marl_pipeline.evaluation.rollout import evaluate
from marl_pipeline.evaluation.summary import summarize
from marl_pipeline.tasks.settings import scripted_driver, task_from


def echo(metrics=None, **options):
    return task_from({"name": f"{ENVS}:Echo", "options": options, "max_steps": 20, "metrics": metrics})


def at_random(task, episodes=8, **others):
    return evaluate(scripted_driver(task, "random"), condition(task, episodes, **others))


def test_an_episode_is_the_environments_own_for_that_seed():
    task = task_from({"name": "CartPole-v1"})
    policy = plan(task={"name": "CartPole-v1"}).learner.build(task.spaces(), seed=3).policy
    rows = evaluate(policy, condition(task, 3, "test", seeds=[4, 90, 7]))
    for scene, logged in zip(rows["scene"], rows["return"], strict=True):
        env, total, ended = gymnasium.make("CartPole-v1"), 0, False
        observation, _ = env.reset(seed=scene)
        while not ended:
            observation, reward, *endings, _ = env.step(policy.act([observation])[0])
            total, ended = total + reward, any(endings)
        assert logged == total


def test_the_splits_never_share_a_seed():
    task = echo({"seed": "last"})
    test, validation, train = (at_random(task, 50, split=split)["seed"] for split in ("test", "validation", "train"))
    assert list(test) == list(range(50))
    assert test.max() < validation.min() < validation.max() < train.min() < train.max() < 2**31
    assert train.is_unique


@pytest.mark.parametrize(
    ("does", "mask", "least", "most"),
    [
        (None, None, 5, 7),
        (None, [0, 1, 1], 6, 7),
        ("spaces.MultiDiscrete([2, 3])", None, 0, 3),
        ("spaces.MultiDiscrete([2, 3])", [0, 1, 1, 1, 0], 1, 2),
        ("spaces.MultiBinary(2)", None, 0, 2),
        ("spaces.Box(3, 5, (1, 1))", None, 3, 5),
    ],
)
def test_actions_span_the_environments_space_and_obey_its_mask(does, mask, least, most):
    lowest, highest = (at_random(echo({"given": how}, does=does, mask=mask))["given"] for how in ("min", "max"))
    assert (lowest.min(), highest.max()) == pytest.approx((least, most), abs=0.05)


def test_the_cap_truncates_and_the_tasks_own_metrics_are_summed_up():
    task = echo({"given": "sum"}, mask=[0, 1, 0], sees="spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1, (2, 2))])")
    assert task.spaces().observation_size == 7
    assert summarize(at_random(task)).items() >= {"length_max": 20, "return_mean": 20, "given_mean": 120}.items()
    with pytest.raises(PipelineError, match="its info has given, but not gvien"):
        plan(task=echo().plain() | {"metrics": {"gvien": "sum"}})
    assert np.isnan(summarize(at_random(echo({"other": "last"})))["other_mean"])


def test_agents_that_leave_and_join():
    with task_from({"name": f"{ENVS}:Relay"}).build(2, SceneStream("train")) as env:
        first = env.reset(np.array([1]), np.array([0]))
        assert first.features[1].tolist() == [[0, 0, 1, 0, 0], [0, 0, 0, 1, 0], [0] * 5]
        assert first.legal[1, :2].tolist() == [[True, True, False, False], [True, True, True, False]]
        steps = [env.step(torch.tensor([[9, 9, 9], [1, 2, 1]])) for _ in range(4)]
    assert [step.observation.alive[1].int().tolist() for step in steps] == [[0, 1, 0], [0, 1, 1], [0, 1, 1], [0, 1, 1]]
    assert [step.score.tolist() for step in steps] == [[0, 1], [0, 0.5], [0, 1], [0, 1]]
    assert [(bool(step.terminated[1]), bool(step.truncated[1])) for step in steps] == [(0, 0)] * 3 + [(0, 1)]


@pytest.mark.parametrize("learner", ["mappo", "madqn"])
@pytest.mark.drill
def test_one_policy_learns_for_agents_with_different_spaces(learner):
    settings = {"name": learner, "parallel_scenes": 8, "rollout_steps": 4, "reward_scale": 1, "discount": 0.5}
    settings["groups"] = "shared"
    policy, task = trained_policy(task={"name": f"{ENVS}:Relay"}, learner=settings, train__episodes=800)
    assert list(evaluate(policy, condition(task, 1))["return"]) == [3.5]


@pytest.mark.drill
@pytest.mark.parametrize(
    "learner",
    [
        {"name": "mappo", "minibatches": 1},
        {"name": "maa2c", "encoder": "flat", "entropy_weight": 0, "learning_rate": 0.003, "final_rate_share": 0},
        {"name": "masac", "batch_size": 64, "gradient_steps": 2, "learning_rate": 0.005},
    ],
    ids=lambda learner: learner["name"],
)
def test_continuous_learners_find_a_known_action_in_the_tasks_units(learner):
    settings = {"parallel_scenes": 16, "rollout_steps": 2, "reward_scale": 1, "width": 32} | learner
    policy, _ = trained_policy(task={"name": f"{ENVS}:Aim"}, learner=settings, train__episodes=6000)
    np.testing.assert_allclose(policy.act([[-0.7], [0.7]]), [[9.3, 3.7], [10.7, 2.3]], atol=0.25)


def test_worker_processes_change_nothing_and_are_stopped():
    task = task_from({"name": "Pendulum-v1", "max_steps": 9})
    with task.changed({"processes": 2}).build(3, SceneStream("test")) as env:
        before = set(psutil.Process().children(recursive=True))
        env.reset(np.arange(3), np.arange(3))
        workers = set(psutil.Process().children(recursive=True)) - before
        assert len(workers) == 2
    assert not still_running(workers)
    assert at_random(task.changed({"processes": 2})).equals(at_random(task))


@pytest.mark.drill
@pytest.mark.parametrize("name", ["intersection-multi-agent-v0", "intersection-multi-agent-v1"])
def test_highway_envs_tuples_become_agents(name):
    with task_from({"name": name}).build(1, SceneStream("test")) as env:
        env.reset(np.array([0]), np.array([0]))
        step = env.step(torch.tensor([[0, 2]]))  # one brakes, and the other keeps its speed
    assert step.observation.alive.tolist() == [[True, True]]
    assert step.reward[0, 0] < step.reward[0, 1]
    assert step.score[0] == pytest.approx(step.reward.mean())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"task": {"name": "CartPol-v1"}}, "Did you mean: `CartPole`"),
        ({"task": {"name": "mpe2.simple_spraed_v4"}}, "cannot use mpe2.simple_spraed_v4"),
        ({"task": {"name": "CartPole-v1", "options": {"gravity": 1}}}, "gravity"),
        ({"task": {"name": "CartPole-v1", "density": "easy"}}, "task.density: unknown key"),
        ({"task": {"name": f"{ENVS}:Echo", "options": {"does": "spaces.Text(4)"}}}, "is not a Discrete"),
        ({"task": {"name": f"{ENVS}:Echo", "options": {"does": "spaces.Box(0, np.inf, (1,))"}}}, "finite bounds"),
        (
            {"task": {"name": f"{ENVS}:Echo", "options": {"sees": "spaces.Sequence(spaces.Discrete(2))"}}},
            "no fixed size",
        ),
        ({"task": {"name": f"{ENVS}:Echo", "options": {"mask": [1, 0]}}}, "mask has 2 flags"),
        ({"task": {"name": "Pendulum-v1"}, "learner__name": "madqn"}, "These can: mappo, ippo, maa2c, masac"),
        ({"task": {"name": "CartPole-v1"}, "test__seeds": [2**30]}, "test seeds must be below"),
        ({"task": {"name": "CartPole-v1", "metrics": {"density": "last"}}}, "cannot be named density"),
        ({"task__control": "continuous", "plot__q_dimensions": [0, 5]}, "plot.q_dimensions"),
        ({"learner__name": "masac"}, "masac cannot learn this task's discrete actions"),
        (
            {"task": {"name": "CartPole-v1"}, "learner__encoder": "state_split"},
            "state_split needs a row for each vehicle",
        ),
        ({"task": {"name": "CartPole-v1"}, "select__metric": "crashed"}, "is not one of return, length"),
        ({"task": {"control": "continuous", "supervisor_horizon": 8}}, "needs supervisor_horizon 0"),
    ],
)
def test_what_cannot_work_is_refused_before_training(settings, message):
    with pytest.raises(PipelineError, match=re.escape(message)):
        plan(**settings)
