"""VDN, QMIX, and the true state that a mixer or a critic may read."""

import numpy as np
import pytest
import torch
from support import ENVS, KNOWN, condition, plan, trained_policy

from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.interfaces import Spaces, StateSpace
from marl_pipeline.evaluation.rollout import evaluate
from marl_pipeline.learners.qmix import MonotonicMixer
from marl_pipeline.learners.replay import Sequences
from marl_pipeline.learners.settings import learner_from
from marl_pipeline.training.trainer import Trainer

SPREAD = "mpe2.simple_spread_v4"
# As in the paper, they act at random throughout, so that it is only what they can represent that differs.
AT_RANDOM = {"epsilon_end": 1, "parallel_scenes": 32, "rollout_steps": 2, "width": 16, "batch_size": 256}
AT_RANDOM |= {"learning_rate": 0.01, "target_rate": 0.1, "discount": 0.99, "gradient_steps": 3, "reward_scale": 8}


@pytest.mark.drill
@pytest.mark.parametrize(("name", "has_state", "best"), [("qmix", True, 8), ("qmix", False, 8), ("vdn", True, 7)])
def test_qmix_solves_the_two_step_game_and_vdn_cannot(name, has_state, best):
    task = {"name": f"{KNOWN}:TwoStep", "has_state": has_state}
    policy, task = trained_policy(task=task, learner={"name": name, **AT_RANDOM}, train__episodes=3000)
    assert evaluate(policy, condition(task, 1))["return"][0] == best


@pytest.mark.parametrize("state", [None, StateSpace((4, 3), is_table=True)], ids=["observations", "table"])
def test_the_mixer_is_monotonic_and_blind_to_order_and_padding(state):
    learner = learner_from("qmix").build(Spaces(5, 2), 0)
    mixer = learner.new_network(lambda: MonotonicMixer(5, state, 16, 8))
    values, seen, table = (torch.randn(50, 4, *size, generator=learner.generator) for size in ((), (5,), (3,)))
    alive = torch.tensor([True, True, True, False]).expand(50, 4)
    table[..., 0] = alive

    def mixed(agents):
        return mixer(values[:, agents], alive[:, agents], seen[:, agents], table[:, agents] if state else None)

    values.requires_grad_()
    (slopes,) = torch.autograd.grad(mixed([0, 1, 2, 3]).sum(), values)
    assert (slopes[alive] > 0).all()
    assert (slopes[~alive] == 0).all()
    torch.testing.assert_close(mixed([2, 0, 1]), mixed([0, 1, 2, 3]))


def test_a_teams_target_is_double_masked_and_counts_only_those_with_a_future():
    learner = learner_from({"name": "vdn", "discount": 0.5}).build(Spaces(2, 4), 0)
    with torch.no_grad():
        for network, values in ((learner.policy, [1.0, 3, 2, 9]), (learner.target, [40.0, 10, 20, 90])):
            network.head.weight.zero_()
            network.head.bias.copy_(torch.tensor(values))
    features, alive = torch.zeros(3, 1, 2, 2), torch.ones(3, 1, 2, dtype=torch.bool)
    legal = torch.tensor([[True, True, True, False], [True, False, True, False]]).expand(3, 1, 2, 4)
    goes_on, none = torch.tensor([[[True, True]], [[False, True]], [[False, False]]]), torch.zeros(3, 1, 0)
    batch = Sequences(features, alive, alive * 3, alive * 1.0, features, legal, goes_on, ~goes_on.any(-1), none, none)
    values, targets, _ = learner.values_and_targets(batch)
    assert values.flatten().tolist() == [18] * 3
    assert targets.flatten().tolist() == [2 + 0.5 * (10 + 20), 2 + 0.5 * 20, 2]
    one_is_new = batch._replace(alive=goes_on[[1, 1, 1]], rewards=goes_on[[1, 1, 1]] * 1.0)
    assert learner.values_and_targets(one_is_new)[1][0] == 1 + 0.5 * 20


def test_a_lambda_return_equals_a_worked_example_and_stops_at_a_time_limit():
    # Every successor is worth 4, and step 2 is cut off. With gamma = lambda = 0.5, from the last step back:
    #   8 + 2 = 10;  4 + 2 = 6;  2 + 0.5 * (2 + 3) = 4.5;  1 + 0.5 * (2 + 2.25) = 3.125
    learner = learner_from({"name": "vdn", "discount": 0.5, "td_lambda": 0.5}).build(Spaces(2, 1), 0)
    learner.target.head.bias.fill_(4)
    features, alive, none = torch.zeros(1, 4, 1, 2), torch.ones(1, 4, 1, dtype=torch.bool), torch.zeros(1, 4, 0)
    rewards, ended = torch.tensor([1.0, 2, 4, 8]).view(1, 4, 1), torch.tensor([[False, False, True, False]])
    batch = Sequences(features, alive, alive * 0, rewards, features, alive[..., None], alive, ended, none, none)
    assert learner.values_and_targets(batch)[1].tolist() == [[3.125, 4.5, 6, 10]]


def test_a_time_limit_leaves_a_team_its_future_and_a_crash_does_not():
    trainer = Trainer(plan(learner={"name": "qmix", "parallel_scenes": 2}, task__duration=0.2))
    rollout = trainer.collector.collect(1, 100)[0]
    assert rollout.truncated.all()
    rollout.terminated[0, 0] = True
    trainer.learner.warm_up(rollout)
    stored = Sequences(*trainer.learner.sequences.state_dict()["columns"])
    assert stored.next_alive[:, 0].any(-1).tolist() == [False, True]
    moved = (stored.next_states - stored.states)[1, 0, :, 2][stored.states[1, 0, :, 0] > 0]
    assert ((moved > 3) & (moved < 7)).all()  # metres in a decision: the true successor, and not the next scene


@pytest.mark.parametrize("task", [{}, {"name": SPREAD, "max_steps": 5}], ids=["merge", "PettingZoo"])
@pytest.mark.parametrize("learner", [{"name": "qmix"}, {"critic": "state"}, {"name": "maacktr", "critic": "state"}])
def test_the_environments_own_state_is_what_is_learnt_from(task, learner):
    def update(change):
        trainer = Trainer(plan(task=task, learner=learner | {"parallel_scenes": 4, "width": 8}))
        rollout = trainer.collector.collect(8, 100)[0]
        assert rollout.states[0].shape[2:] == ((54,) if task else (trainer.collector.env.cars.shape[1], 9))
        rollout = rollout._replace(states=tuple(map(change, rollout.states)))
        return trainer.learner.update(rollout)

    assert update(torch.clone) == update(torch.clone) != update(lambda states: states * 0.5)


@pytest.mark.parametrize("learner", [{"name": "qmix"}, {"critic": "state"}], ids=str)
@pytest.mark.parametrize(
    "overrides",
    [
        {"task": {"name": "CartPole-v1"}},
        {"task": {"name": f"{ENVS}:Relay"}},
        {"task": {"inflow": {"main": 300, "ramp": 100, "cav_share": 0.2}, "duration": 4}},
        {"task": {"duration": 2}, "train__curriculum": [{"episodes": 8, "task": {"density": "easy"}}]},
    ],
    ids=["no state", "agents come and go", "often nobody", "other counts in each phase"],
)
def test_it_trains_whatever_the_number_of_agents(learner, overrides):
    learner = learner | {"parallel_scenes": 4, "width": 8, "groups": "shared"}
    untrained = Trainer(plan(learner=learner, **overrides)).learner.policy.head.weight
    trained = trained_policy(learner=learner, train__episodes=24, **overrides)[0].head.weight
    assert trained.isfinite().all()
    assert not torch.equal(trained, untrained)


def test_a_state_that_is_not_finite_is_the_environments_fault(monkeypatch):
    trainer = Trainer(plan(task__name=f"{KNOWN}:TwoStep", learner={"name": "qmix", "parallel_scenes": 2}))
    monkeypatch.setattr(trainer.collector.env, "state", lambda: torch.full((2, 3), np.nan))
    with pytest.raises(PipelineError, match="TwoStep gave NaN or infinity in its state"):
        trainer.iterate()


def test_no_target_runs_on_into_a_curriculums_next_phase():
    phases = {"train__curriculum": [{"episodes": 1, "task": {"duration": 2}}], "train__episodes": 9}
    trainer = Trainer(plan(learner={"name": "vdn", "parallel_scenes": 4, "rollout_steps": 20}, **phases))
    trainer.iterate()
    replay = trainer.learner.sequences
    ended = Sequences(*replay.state_dict()["columns"]).ended[:, replay.added - 1]
    assert not ended.all()
    trainer.iterate()
    assert ended.all()


@pytest.mark.drill
def test_an_outside_state_may_be_empty_at_the_end_but_not_a_mapping(tmp_path):
    (tmp_path / "states.py").write_text(
        "from mpe2 import simple_spread_v4\n"
        "def make(mapping):\n"
        "    env = simple_spread_v4.parallel_env(max_cycles=3)\n"
        "    env.state = lambda: {'agents': 3} if mapping else [1.0 for _ in env.agents]\n"
        "    return env\n"
    )

    def trainer(mapping, **learner):
        task = {"name": f"{tmp_path}/states.py:make", "options": {"mapping": mapping}, "max_steps": 3}
        return Trainer(plan(task=task, learner={"name": "qmix", "parallel_scenes": 2, **learner}))

    assert trainer(False).iterate().episodes
    assert trainer(True, use_state=False).iterate().episodes
    with pytest.raises(PipelineError, match=r"failed in state\(\).*mapping, where an array is needed"):
        trainer(True)
