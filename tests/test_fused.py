"""The hand-derived learners against the torch ones, which are their reference."""

from itertools import product
from unittest.mock import Mock

import pytest
import torch
from support import plan

from benchmarks import gpu
from marl_pipeline.core.interfaces import Observation, Spaces
from marl_pipeline.learners.actor_critic import ActorCritic
from marl_pipeline.learners.base import Rollout
from marl_pipeline.learners.fused.actor_critic import packed
from marl_pipeline.learners.fused.maa2c import FusedMaa2c
from marl_pipeline.learners.fused.mappo import FusedMappo
from marl_pipeline.learners.maa2c import Maa2c
from marl_pipeline.learners.mappo import Mappo
from marl_pipeline.learners.settings import learner_from
from marl_pipeline.training.trainer import Trainer

SPACES = Spaces(observation_size=17, actions=4, vehicle_rows=3)
SWITCHES = [
    {},
    {"critic": "local", "barrier_weight": 2},
    {"masking": False, "barrier_weight": 2, "value_loss": "huber", "reward_scale": 0.5},
    {"shared_network": False, "critic_width": 8, "critic_learning_rate": 0.01},
    {"shared_network": False, "critic": "local", "entropy_weight": 0.5, "normalize_advantages": False},
    {"encoder": "state_split", "shared_network": False},
    {"encoder": "attention", "critic": "local"},
    {"encoder": "attention", "shared_network": False},
]
each_switch = pytest.mark.parametrize("settings", SWITCHES, ids=lambda settings: "-".join(settings) or "default")


def both(**settings):
    """With the same weights, and opinions strong enough for the softmax's slope to matter."""
    learners = [learner_from({"width": 16, "fused": one, **settings}).build(SPACES, 0) for one in (False, True)]
    for learner in learners:
        learner.policy.head.weight.data *= 50
        learner.progress = 0.25
    assert [type(learner) for learner in learners] == (
        [Maa2c, FusedMaa2c] if "name" in settings else [Mappo, FusedMappo]
    )
    return learners


def ragged_rollout(steps=8, scenes=12):
    """Agents come and go, some scenes are empty, and empty slots hold NaN."""
    generator = torch.Generator().manual_seed(1)

    def chance(share, *shape):
        return torch.rand(steps, scenes, *shape, generator=generator) < share

    def observation(alive):
        features = torch.randn(*alive.shape, 17, generator=generator).masked_fill(~alive[..., None], torch.nan)
        return Observation(features, chance(0.6, 3, 4).index_fill(-1, torch.tensor(1), True), alive)

    alive = chance(0.6, 3)
    before, after = observation(alive), observation(alive & chance(0.9, 3))
    actions = (torch.rand(before.legal.shape, generator=generator) * before.legal).argmax(-1)
    assert set(alive.sum(-1).flatten().tolist()) == {0, 1, 2, 3}
    return Rollout(before, actions, torch.randn(alive.shape, generator=generator), after, chance(0.1), chance(0.1))


def parameters(learner):
    return [*learner.policy.parameters(), *learner.critic.parameters()]


@each_switch
def test_its_losses_and_gradients_are_autograds(settings):
    reference, fused = both(**settings)
    batch, _ = reference.prepare(ragged_rollout())
    drift = 0.3 * torch.randn(batch.alive.shape, generator=torch.Generator().manual_seed(2))
    batch, scenes = batch._replace(log_probs=batch.log_probs + drift), torch.arange(len(batch.alive) - 1, 0, -2)

    loss, parts = reference.loss(batch.rows(scenes))
    loss.backward()
    assert 0.2 < parts["clip_share"] < 0.8
    found = fused.find_gradients(*packed(batch), scenes.numpy())
    assert found == pytest.approx({name: part.item() for name, part in parts.items()}, rel=1e-4)
    for ours, theirs in zip(parameters(fused), parameters(reference), strict=True):
        assert theirs.grad.abs().max() > 1e-4
        torch.testing.assert_close(ours.grad, theirs.grad, rtol=1e-4, atol=1e-6)


@each_switch
def test_whole_updates_end_at_the_same_weights(settings):
    reference, fused = both(minibatches=2, **settings)
    for _ in range(2):
        assert fused.update(ragged_rollout()) == pytest.approx(reference.update(ragged_rollout()), rel=1e-3, abs=1e-6)
    torch.testing.assert_close(parameters(fused), parameters(reference), rtol=0, atol=2e-5)


@each_switch
@pytest.mark.parametrize("optimizer", ["rmsprop", "adam"])
def test_maa2c_has_autograds_gradients_and_steps(settings, optimizer):
    reference, fused = both(name="maa2c", optimizer=optimizer, **settings)
    for _ in range(2):
        assert fused.update(ragged_rollout()) == pytest.approx(reference.update(ragged_rollout()), rel=1e-3, abs=1e-6)
        for ours, theirs in zip(parameters(fused), parameters(reference), strict=True):
            assert theirs.grad.abs().max() > 1e-5
            torch.testing.assert_close(ours.grad, theirs.grad, rtol=1e-3, atol=1e-6)
    torch.testing.assert_close(parameters(fused), parameters(reference), rtol=0, atol=2e-5)


@each_switch
def test_what_it_read_while_exploring_gives_the_same_update(settings, monkeypatch):
    reference, fused = both(minibatches=2, **settings)
    rollout = ragged_rollout()
    monkeypatch.setattr(ActorCritic, "read", Mock(side_effect=AssertionError("the rollout was read twice")))
    for learn in (fused.warm_up, fused.update):
        for learner, step in product((reference, fused), zip(*rollout.observation, strict=True)):
            learner.explore(Observation(*step))
        found = learn(rollout)
    monkeypatch.undo()
    assert found == pytest.approx(reference.update(rollout), rel=1e-3, abs=1e-6)
    torch.testing.assert_close(parameters(fused), parameters(reference), rtol=0, atol=2e-5)


@pytest.mark.parametrize("encoder", ["flat", "attention"])
def test_a_stack_of_frames_learns_as_in_torch(encoder):
    learner = {"memory": "stack", "encoder": encoder, "width": 16, "parallel_scenes": 8, "warmup_episodes": 0}
    reference, fused = (Trainer(plan(learner=learner | {"fused": one, "minibatches": 1})) for one in (False, True))
    assert fused.iterate().diagnostics == pytest.approx(reference.iterate().diagnostics, rel=1e-3, abs=1e-6)
    assert type(fused.learner) is FusedMappo
    for ours, theirs in zip(parameters(fused.learner), parameters(reference.learner), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("masking", [True, False])
def test_it_explores_with_the_same_actions(masking):
    seen = Observation(*(tensor.flatten(0, 1) for tensor in ragged_rollout(64).observation))
    theirs, ours = (learner.explore(seen)[seen.alive] for learner in both(masking=masking))
    assert torch.equal(ours, theirs)
    assert len(ours.unique()) == 4


def test_a_rollout_with_nobody_in_it_teaches_nothing():
    rollout = ragged_rollout()
    nobody = rollout.observation._replace(alive=torch.zeros_like(rollout.observation.alive))
    untouched, fused = both()
    fused.update(rollout._replace(observation=nobody, next_observation=nobody))
    torch.testing.assert_close(parameters(fused), parameters(untouched), rtol=0, atol=0)


@pytest.mark.parametrize("name", ["mappo", "maa2c"])
@pytest.mark.parametrize(
    "change",
    [
        {"learner__encoder": "pointnet"},
        {"task__control": "continuous"},
        {"learner__memory": "gru", "learner__shared_network": False},
    ],
    ids=str,
)
def test_what_it_does_not_cover_goes_to_torch(name, change):
    assert type(Trainer(plan(learner__name=name, learner__fused=True, **change)).learner) in (Mappo, Maa2c)


@pytest.mark.drill
def test_the_card_check_passes_on_a_cpu_and_fails_when_nothing_is_learnt(monkeypatch, capsys):
    monkeypatch.setattr(gpu, "prepare_worker", lambda: None)
    assert gpu.check_all("cpu", {"fused": {"learner.fused": True}}, seconds=0.01)
    monkeypatch.setattr(FusedMappo, "_step", lambda self: 0.0)
    assert not gpu.check_all("cpu", {"fused": {"learner.fused": True}}, seconds=0.01)
    assert "NO: training left the weights as they were" in capsys.readouterr().out
