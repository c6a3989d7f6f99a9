"""The attention encoder, and policies that are tested with more vehicles than they were trained with."""

import numpy as np
import pytest
import torch
from support import cli, condition, refusal, started

from marl_pipeline.config.experiment import load_experiment
from marl_pipeline.evaluation.rollout import evaluate
from marl_pipeline.learners.settings import learner_from
from marl_pipeline.report.drawing import Drawing
from marl_pipeline.tasks.merge.settings.task import MergeTask

TASK = MergeTask(observe_acceleration=True)


def new_policy(encoder="attention", memory=None):
    policy = learner_from({"encoder": encoder, "memory": memory}).build(TASK.spaces(), 0).policy
    features, _, alive = started("train", count=50, observe_acceleration=True).observe()
    policy.normalizer.update(features[alive])
    policy.head.weight.data *= 100
    return policy.requires_grad_(False), features[alive]


def outputs(policy, table, extras):
    return policy(torch.cat([table.flatten(1), extras], 1), torch.ones(5, dtype=torch.bool))


@pytest.mark.parametrize("encoder", ["attention", "pointnet"])
def test_it_is_blind_to_order_and_to_absent_rows_but_not_to_a_further_vehicle(encoder):
    policy, features = new_policy(encoder)
    table, extras = features[:, :25].view(-1, 5, 5), features[:, 25:]
    usual = outputs(policy, table, extras)
    torch.testing.assert_close(outputs(policy, table[:, [0, 3, 1, 4, 2]], extras), usual)

    wider = policy.for_spaces(TASK.changed({"observed_vehicles": 7}).spaces())
    further = torch.tensor([0, 0.05, 0.3, -0.2, 0]).expand(len(table), 2, 5).clone()
    torch.testing.assert_close(outputs(wider, torch.cat([table, further], 1)[:, [0, 5, 1, 2, 6, 3, 4]], extras), usual)
    further[:, 0, 0] = 1
    assert not torch.allclose(outputs(wider, torch.cat([table, further], 1), extras), usual, atol=1e-3)


def test_its_weights_lie_on_those_that_are_there():
    policy, features = new_policy()
    features[:, 15:25] = features[0, 5:25] = 0
    weights = policy.attention(features)
    torch.testing.assert_close(weights.sum(1), torch.ones(len(weights)))
    assert torch.equal(weights > 0, features[:, :25:5] > 0)


@pytest.mark.parametrize("memory", [None, "gru", "stack"])
def test_more_rows_change_a_score_only_where_they_show_more(memory):
    policy, _ = new_policy(memory=memory)

    def returns(**task):
        return evaluate(policy, condition(TASK.changed(task | {"duration": 6}), 8))["return"].tolist()

    assert returns(cavs=2, hdvs=1, observed_vehicles=9) == returns(cavs=2, hdvs=1)
    assert returns(observed_vehicles=9) != returns()


def test_only_an_encoder_that_pools_may_be_tested_with_more_rows():
    wider = {"test.conditions": {"rows": {"sweep": {"observed_vehicles": [5, 9]}}}}
    assert len(load_experiment(None, wider | {"learner.encoder": "attention"}).variants["default"].test_conditions) == 3
    refusal(wider | {"learner.encoder": "flat"}, r"test.conditions.rows.*With the attention or pointnet encoder")
    phase = {"train.curriculum": [{"episodes": 9, "task": {"observed_vehicles": 3}}], "learner.encoder": "attention"}
    refusal(phase, "one policy cannot serve both")


def test_a_replays_looks_end_at_the_vehicles(tmp_path):
    recording = Drawing.of(TASK).replay(new_policy()[0], condition(TASK), 3, attention=True).recording
    assert len(recording.looks) == len(recording.proposed)
    cars, looks = recording.cars[2], recording.looks[2]
    places = np.stack([cars["x"], cars["y"]], 1)
    ends = (places[: len(looks), None] + looks[..., :2])[looks[..., 2] > 0]
    assert len(ends) > len(looks)
    assert np.linalg.norm(ends[:, None] - places, axis=2).min(1).max() < 0.01
    assert "learner.encoder: attention" in cli(tmp_path, "replay", "best-hard", "--attention", succeeds=False)
