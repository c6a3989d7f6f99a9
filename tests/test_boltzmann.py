"""Boltzmann exploration of the Q-learners, and the policies that it leaves."""

import numpy as np
import pytest
import torch
from support import KNOWN, plan

from marl_pipeline.config.experiment import load_experiment
from marl_pipeline.core.interfaces import Observation
from marl_pipeline.policies.saved import load_policy, save_policy
from marl_pipeline.training.trainer import Trainer

SOFT = {"name": "madqn", "boltzmann": 0.5, "epsilon_start": 0, "epsilon_end": 0, "width": 4}


@pytest.mark.parametrize("scale", [1, 100])
def test_actions_are_drawn_by_their_values_at_any_scale_and_a_saved_policy_draws_alike(scale, tmp_path):
    learner = Trainer(plan(task={"name": f"{KNOWN}:Gamble"}, learner=SOFT)).learner
    learner.policy.head.weight.data[:], learner.policy.head.bias.data[:] = 0, torch.tensor([0.0, scale])
    seen = Observation(torch.zeros(2000, 1, 1), torch.ones(2000, 1, 2, dtype=bool), torch.ones(2000, 1, dtype=bool))
    for _ in range(400):
        actions = learner.explore(seen)
    worse = 1 / (1 + np.exp(4))  # the lead over the mean is half the gap, and the temperature half of that
    assert 1 - actions.float().mean() == pytest.approx(worse, abs=0.008)
    save_policy(learner.policy, tmp_path / "policy", {})
    saved, noise = load_policy(tmp_path / "policy"), torch.linspace(0, 1, 2001)[:-1, None]
    assert 1 - saved.decide(seen, noise, sampled=True).float().mean() == pytest.approx(worse, abs=0.002)
    assert (saved.decide(seen, noise, sampled=False).all(), saved.settings.format_version) == (True, 3)


def test_only_such_a_q_learner_is_scored_with_sampled_actions():
    variants = {"soft": {"learner": SOFT}, "plain": {"learner.name": "madqn"}}
    experiment = load_experiment(None, {"evaluation.actions": "sampled", "variants": variants})
    assert [one.test_conditions[0].actions for one in experiment.variants.values()] == ["sampled", "greedy"]
