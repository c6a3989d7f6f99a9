"""Image observations, and the CNN."""

import numpy as np
import pytest
import torch
from support import ENVS, condition, plan, refusal, trained_policy

from marl_pipeline.core.interfaces import Image
from marl_pipeline.evaluation.rollout import evaluate
from marl_pipeline.policies.saved import load_policy, save_policy
from marl_pipeline.tasks.extras import Checks
from marl_pipeline.training.trainer import Trainer

QUICK = {"parallel_scenes": 16, "rollout_steps": 2, "reward_scale": 1, "width": 16}


def seeing(space, **options):
    return {"name": f"{ENVS}:Echo", "options": {"sees": space, **options}, "max_steps": 3}


@pytest.mark.parametrize(
    ("space", "images"),
    [
        ("spaces.Box(0, 255, (210, 160, 3), np.uint8)", [Image(0, (1, 210, 160, 3), True)]),
        ("spaces.Box(0, 255, (4, 128, 64), np.uint8)", [Image(0, (4, 128, 64, 1), True)]),
        ("spaces.Box(0, 255, (84, 84), np.uint8)", [Image(0, (1, 84, 84, 1), True)]),
        ("spaces.Box(-1, 1, (7, 11, 11))", [Image(0, (7, 11, 11, 1), False)]),
        ("spaces.Dict(a=spaces.Discrete(4), b=spaces.Box(0, 9, (7, 7, 3), np.uint8))", [Image(4, (1, 7, 7, 3), True)]),
        ("spaces.Box(-1, 1, (20, 20))", []),
        ("spaces.Box(0, 1, (3, 3, 2), np.int8)", []),
    ],
)
def test_the_space_chooses_the_encoder(space, images):
    planned = plan(task=seeing(space))
    assert (list(planned.task.spaces().images), planned.learner.encoder.name) == (images, "cnn" if images else "flat")
    policy = planned.learner.build(planned.task.spaces(), 0).policy
    assert len(policy.act(np.zeros((2, planned.task.spaces().observation_size)))) == 2


def test_what_is_too_large_or_no_image_is_refused():
    refusal({"task": seeing("spaces.Box(0, 1, (300, 300, 3))")}, "over the limit of 250,000")
    refusal({"task.name": "CartPole-v1", "learner.encoder": "cnn"}, "cnn needs an image")


@pytest.mark.parametrize(
    "learner",
    [
        {"name": "mappo", "memory": "stack"},
        {"name": "mappo", "memory": "gru"},
        {"name": "maacktr"},
        {"name": "madqn", "memory": "stack", "batch_size": 8},
        {"name": "qmix", "memory": "gru", "batch_size": 32},
        {"name": "masac", "memory": "stack", "batch_size": 8},
    ],
    ids=lambda learner: "-".join(map(str, learner.values())),
)
def test_pixels_are_kept_as_bytes_and_that_changes_nothing(learner, monkeypatch):
    space = "spaces.Dict(a=spaces.Box(-1, 1, (3,)), b=spaces.Box(0, 255, (16, 16, 3), np.uint8))"
    task = seeing(space, does="spaces.Box(0, 1, (1,))" if learner["name"] == "masac" else None)

    learner = learner | ({"replay_capacity": 500} if "batch_size" in learner else {})

    def after_training():
        trainer = Trainer(plan(task=task, learner=QUICK | learner, train__episodes=100))
        assert [trainer.iterate().diagnostics for _ in range(4)][-1]
        return trainer.learner.policy, trainer.collector.collect(1, 99)[0].observation.features

    policy, stored = after_training()
    monkeypatch.setattr("marl_pipeline.policies.packing.Packing.pack", lambda self, features: features)
    unpacked, plain = after_training()
    assert stored.dtype == torch.uint8
    assert stored.nbytes < 0.3 * plain.nbytes
    torch.testing.assert_close(policy.state_dict(), unpacked.state_dict(), rtol=0, atol=0)


def test_the_default_replay_of_large_images_fits_in_memory():
    task = seeing("spaces.Box(0, 255, (210, 160, 3), np.uint8)")
    assert plan(task=task, learner__name="madqn").learner.replay_capacity == 4960


@pytest.mark.drill
def test_a_cnn_learns_where_a_spot_is_and_a_saved_one_still_knows(tmp_path):
    learner = QUICK | {"minibatches": 1, "learning_rate": 0.003}
    policy, task = trained_policy(task={"name": f"{ENVS}:Spot"}, learner=learner, train__episodes=3000)
    save_policy(policy, tmp_path / "policy", {})
    assert evaluate(load_policy(tmp_path / "policy"), condition(task, 50))["return"].mean() > 0.9


def test_minigrids_mission_is_left_out_and_check_says_so():
    task = plan(task={"name": "MiniGrid-Empty-5x5-v0"}).task
    assert task.spaces().observation_size == 4 + 7 * 7 * 3
    assert any("mission" in note for note in Checks.of(task).notes([]))
