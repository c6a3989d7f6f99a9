"""Policies that remember: what they can learn, when they forget, and every place where a policy acts."""

import json

import mlflow
import numpy as np
import pytest
import torch
from support import EXAMPLES, KNOWN, cli, condition, open_store, plan, refusal, tiny_study

import marl_pipeline
from marl_pipeline.core.interfaces import Observation
from marl_pipeline.core.seeding import SceneStream
from marl_pipeline.evaluation.drivers import driver_from
from marl_pipeline.evaluation.rollout import evaluate
from marl_pipeline.learners.base import Rollout
from marl_pipeline.learners.fused.mappo import FusedGruMappo
from marl_pipeline.learners.mappo import Mappo
from marl_pipeline.learners.replay import SequenceReplay, Sequences
from marl_pipeline.learners.settings import learner_from
from marl_pipeline.policies.saved import load_policy, save_policy
from marl_pipeline.tasks.merge.settings.task import MergeTask
from marl_pipeline.training.trainer import Trainer

RECALL = f"{KNOWN}:Recall"
QUICK = {"parallel_scenes": 32, "rollout_steps": 7, "reward_scale": 1, "width": 16, "learning_rate": 0.01}
OWN = {
    "mappo": {"minibatches": 2},
    "maacktr": {"learning_rate": 0.25},
    "maa2c": {"encoder": "flat"},
    **{
        name: {"batch_size": 128, "gradient_steps": 3, "target_rate": 0.2} for name in ("madqn", "vdn", "qmix", "masac")
    },
}
GRU = {"name": "gru", "width": 8, "sequence_length": 4}
REPLAYED = GRU | {"burn_in": 2}
MEMORIES = pytest.mark.parametrize("memory", [GRU, {"name": "stack", "frames": 3}], ids=["gru", "stack"])


def recall_plan(name, **settings):
    task = {"name": RECALL, "continuous": name == "masac"}
    return plan(task=task, learner={"name": name} | QUICK | OWN.get(name, {}) | settings, train__episodes=1500)


def recalled(name, **settings):
    trainer = Trainer(recall_plan(name, **settings))
    while trainer.episodes < trainer.plan.budget:
        trainer.iterate()
    return evaluate(trainer.learner.policy, condition(trainer.plan.task, 128))["return"].mean()


@pytest.mark.drill
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *((name, {"memory": GRU}) for name in ("mappo", "maa2c")),
        *((name, {"memory": REPLAYED}) for name in ("madqn", "vdn", "qmix")),
        ("mappo", {"memory": GRU, "fused": True, "critic": "local"}),
        ("mappo", {"memory": GRU, "shared_network": False}),
        ("mappo", {"memory": "stack", "fused": True}),
        *((name, {"memory": "stack"}) for name in ("maa2c", "maacktr", "madqn", "qmix", "masac")),
        (f"{EXAMPLES}/learner.py:Reinforce", {"memory": "stack"}),
    ],
    ids=lambda value: str(value)[-60:],
)
def test_it_learns_to_name_a_cue_that_it_no_longer_sees(name, settings):
    assert recalled(name, **settings) == pytest.approx(1)


@pytest.mark.parametrize("settings", [{}, {"memory": {"name": "stack", "frames": 2}}], ids=str)
def test_that_cannot_be_done_with_too_little_memory(settings):
    assert recalled("mappo", **settings) < 0.6


@MEMORIES
@pytest.mark.parametrize("fused", [False, True])
def test_an_agent_starts_with_nothing_and_carries_on_what_it_last_made(memory, fused):
    trainer = Trainer(recall_plan("mappo", memory=memory, fused=fused, critic="local", warmup_episodes=100))
    rollout = trainer.collector.collect(20, 1000)[0]
    (features, _, alive), policy = rollout.observation, trainer.learner.policy
    is_new = features[..., 1] == 0
    assert torch.equal((features[..., 2:] == 0).all(-1)[alive], is_new[alive])
    goes_on = (alive & ~is_new)[1:]
    torch.testing.assert_close(features[1:, ..., 2:][goes_on], policy.remembered(features[:-1][goes_on]))
    assert torch.equal(rollout.next_observation.features[:-1][goes_on], features[1:][goes_on])


def merge_rollout(memory):
    """Scenes end, by crashing and by running out of time, and start again within it."""
    trainer = Trainer(plan(task__duration=3, learner={"memory": memory, "parallel_scenes": 12, "width": 16}))
    rollout = trainer.collector.collect(22, 1000)[0]
    assert rollout.truncated.any()
    return trainer, rollout


def test_unrolling_gives_what_the_policy_did_step_by_step():
    trainer, rollout = merge_rollout(GRU)
    learner = trainer.learner
    batch = learner.prepare(rollout)[0]
    assert batch.alive.shape[1:] == (4, 6)
    assert batch.alive.sum() == rollout.observation.alive.sum()
    log_probs = learner.evaluate_actions(batch)[0].log_prob(batch.actions)
    torch.testing.assert_close(log_probs[batch.alive], batch.log_probs[batch.alive])


@MEMORIES
@pytest.mark.parametrize("name", ["mappo", "maa2c", "madqn", "qmix"])
def test_junk_in_empty_slots_changes_nothing(name, memory):
    trainer, rollout = merge_rollout(memory)

    def with_junk(observation):
        features, legal, alive = observation
        return Observation(features.masked_fill(~alive[..., None], torch.nan), legal & alive[..., None], alive)

    absent = ~rollout.observation.alive
    junk = rollout.actions.masked_fill(absent, 99), rollout.rewards.masked_fill(absent, torch.nan)
    dirty = Rollout(with_junk(rollout.observation), *junk, with_junk(rollout.next_observation), *rollout[4:])
    settings = learner_from({"name": name, "memory": memory, "width": 16})
    first, second = (settings.build(trainer.learner.spaces, 0) for _ in range(2))
    assert first.update(rollout) == second.update(dirty)
    assert torch.equal(first.policy.head.weight, second.policy.head.weight)


@pytest.mark.parametrize(
    ("critic", "encoder"), [("local", "flat"), ("central", "attention"), ("central", "state_split")]
)
def test_the_fused_gru_has_autograds_gradients(critic, encoder):
    trainer, rollout = merge_rollout(GRU)
    settings = {"memory": GRU, "width": 16, "critic": critic, "encoder": encoder}
    reference, fused = (learner_from(settings | {"fused": one}).build(trainer.learner.spaces, 0) for one in (0, 1))
    assert (type(reference), type(fused)) == (Mappo, FusedGruMappo)
    for learner in (reference, fused):
        learner.policy.head.weight.data *= 50
    batch, _ = reference.prepare(rollout)
    batch = batch._replace(log_probs=batch.log_probs + 0.3 * torch.randn(batch.alive.shape, generator=fused.generator))
    chosen = torch.arange(len(batch.alive) - 1, 0, -2)
    loss, parts = reference.loss(batch.rows(chosen))
    loss.backward()
    found = fused.gradient_finder(batch)(chosen.numpy())
    assert found == pytest.approx({name: part.item() for name, part in parts.items()}, rel=1e-4)
    for ours, theirs in zip(*(one.optimizer.param_groups[0]["params"] for one in (fused, reference)), strict=True):
        assert theirs.grad.abs().max() > 1e-5
        torch.testing.assert_close(ours.grad, theirs.grad, rtol=1e-3, atol=1e-6)


def test_replay_gives_consecutive_steps_of_one_scene_and_none_that_were_overwritten():
    replay = SequenceReplay(capacity=20, steps=3)
    for first in range(0, 16, 4):
        numbers = (torch.arange(first, first + 4) + torch.tensor([[0], [100]])).unsqueeze(-1)
        replay.add(Sequences(*[numbers] * 10))
    drawn = replay.sample(500, torch.Generator().manual_seed(0)).features.squeeze(-1)
    assert (drawn.diff() == 1).all()
    assert set(drawn.flatten().tolist()) == {*range(6, 16), *range(106, 116)}


def test_burn_in_replaces_a_stale_stored_state_and_is_not_learnt_from():
    trainer = Trainer(plan(learner={"name": "madqn", "memory": REPLAYED, "parallel_scenes": 1}))
    learner = trainer.learner
    learner.warm_up(trainer.collector.collect(6, 1000)[0])
    batch = learner.sequences.sample(1, learner.generator)
    values, _, real = learner.values_and_targets(batch)
    assert values.shape == (1, 4, 6)
    stale, other_past = batch.features.clone(), batch.features.clone()
    stale[:, 1:, :, 25:] *= -3
    other_past[:, 0, :, :25] += 1
    assert torch.equal(learner.values_and_targets(batch._replace(features=stale))[0], values)
    assert not torch.allclose(learner.values_and_targets(batch._replace(features=other_past))[0][real], values[real])


def opinionated(memory, task, seed=0):
    """Untrained, but its actions vary, and depend on what it remembers."""
    policy = learner_from({"memory": memory, "width": 16}).build(task.spaces(), seed).policy
    policy.normalizer.scale.fill_(4)
    return policy.requires_grad_(False)


@MEMORIES
@pytest.mark.parametrize("settings", [{}, {"inflow": {"main": 2000, "cav_share": 0.8}, "duration": 8}], ids=str)
def test_the_stateful_act_drives_as_the_evaluator_does_whatever_runs_beside(memory, settings):
    task = MergeTask(**settings, supervisor_horizon=4)
    policy = opinionated(memory, task)
    env, total, ended = task.build(1, SceneStream("validation")), 0, False
    seen, kept = env.reset(np.array([0]), np.array([130])), np.zeros((env.agents, policy.memory_features))
    while not ended:
        alive, actions = seen.alive[0].numpy(), np.zeros(env.agents, np.int64)
        rows = seen.features.numpy()[0, alive], seen.legal.numpy()[0, alive], kept[alive]
        actions[alive], kept[alive] = policy.act_with_memory(*rows)
        kept[~alive] = 0
        seen, _, score, terminated, truncated = env.step(torch.from_numpy(actions[None]))
        total, ended = total + score.item(), terminated | truncated
    assert evaluate(policy, condition(task, 131))["return"][130] == pytest.approx(total)
    forgetful = opinionated(memory, task)
    forgetful.next_memory = lambda observation: torch.zeros(*observation.alive.shape, policy.memory_features)
    assert not evaluate(forgetful, condition(task, 4)).equals(evaluate(policy, condition(task, 4)))


def test_act_says_what_a_memory_needs():
    policy, rows, legal = opinionated(GRU, MergeTask()), np.zeros((2, 25)), np.ones((2, 5))
    with pytest.raises(ValueError, match=r"has memory.*act_with_memory"):
        policy.act(rows)
    with pytest.raises(ValueError, match=r"shape \(2, 8\); its shape is \(3, 8\)"):
        policy.act_with_memory(rows, legal, np.zeros((3, 8)))
    plain = marl_pipeline.load_policy("best-hard", supervised=True)
    actions, memory = plain.act_with_memory(rows, legal)
    assert (actions.tolist(), memory.shape) == (plain.act(rows, legal).tolist(), (2, 0))


def test_only_a_policy_with_memory_needs_the_newer_format(tmp_path):
    for memory, version in ((None, 1), (GRU, 2)):
        save_policy(policy := opinionated(memory, MergeTask()), tmp_path / "policy", {})
        card = json.loads((tmp_path / "policy/policy.json").read_text())
        assert (card["format_version"], "memory" in card["policy"]) == (version, bool(memory))
        assert load_policy(tmp_path / "policy").settings == policy.settings


def test_mpc_imagines_its_base_policy_with_the_memory_that_it_has(tmp_path, monkeypatch):
    task = MergeTask(duration=3)
    save_policy(policy := opinionated(GRU, task), tmp_path / "policy", {})
    planner = driver_from({"name": "mpc", "policy": str(tmp_path / "policy"), "every": 1}).build(task.spaces())
    foreseen, value = [], planner._value

    def only_following(slots, plans):
        values = value(slots, plans)
        foreseen.append(values[0])
        return np.where((plans < 0).all(1), values, -np.inf)

    monkeypatch.setattr(planner, "_value", only_following)
    scores = []
    row = evaluate(planner, condition(task, 1), lambda env, _: scores.append(env.reward(env.executed)[1][0]))
    assert row["return"][0] == evaluate(policy, condition(task, 1))["return"][0]
    assert not row["crashed"][0]
    assert -np.diff(foreseen)[:-1] == pytest.approx(scores[1:-2])


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (
            {"learner": {"name": "maacktr", "memory": "gru"}},
            "cannot train a gru.*mappo, ippo, maa2c, madqn, iql, vdn, qmix.*stack",
        ),
        ({"learner": {"name": "masac", "memory": "gru"}, "task.control": "continuous"}, "masac cannot train a gru"),
        ({"learner": {"name": f"{EXAMPLES}/learner.py:Reinforce", "memory": "gru"}}, "Reinforce cannot train a gru"),
        ({"learner.name": "qmix", "task.control": "continuous"}, "qmix cannot learn this task's continuous"),
        ({"learner": {"memory": "gru", "imitation_weight": 1}, "train.pool.instances": 2}, "cannot go with a gru"),
        ({"learner.memory": "lstm"}, "gru.*stack"),
        ({"learner.memory": {"name": "stack", "frames": 1}}, "frames"),
    ],
)
def test_check_says_which_combinations_cannot_work(overrides, message):
    refusal(overrides, message)


def test_a_warm_start_must_have_the_same_memory(tmp_path):
    save_policy(opinionated(GRU, MergeTask()), tmp_path / "policy", {})
    refusal({"train.start_from": str(tmp_path / "policy"), "learner.width": 16}, "memory.name is gru, not None")


def test_check_finds_a_plug_in_that_cannot_take_a_memory(tmp_path):
    source = (EXAMPLES / "learner.py").read_text()
    own_layer = "torch.nn.Linear(self.spaces.observation_size, 1)(features)\n        returns, goes_on ="
    single = "class Single(MadqnSettings):\n    def build(self, *given):\n        return Madqn(self, *given, 'cpu')\n"
    (tmp_path / "own.py").write_text(source.replace("returns, goes_on =", own_layer))
    (tmp_path / "single.py").write_text(f"from marl_pipeline.learners.madqn import Madqn, MadqnSettings\n{single}")
    refusal({"learner": {"name": f"{tmp_path}/own.py:Reinforce", "memory": "stack"}}, "cannot train a stack.*shapes")
    refusal({"learner": {"name": f"{tmp_path}/single.py:Single", "memory": "gru"}}, "cannot train a gru.*sequences")


def test_empty_slots_do_not_shrink_a_replayed_batch():
    replay, alive = SequenceReplay(capacity=1000, steps=1), (torch.arange(40) < 2).expand(2, 5, 40)
    replay.add(Sequences(*[alive] * 10))
    assert replay.sample(64, torch.Generator()).alive.sum() == 64


@pytest.mark.soak
@pytest.mark.tools
def test_a_study_with_memory_is_drawn_verified_replayed_and_served(tmp_path):
    learner = {"name": "qmix", "memory": "gru", "encoder": "attention", "parallel_scenes": 4, "width": 8}
    wider = {"wider": {"task": {"observed_vehicles": 8}}}
    folder = tiny_study(tmp_path / "study", {"task.duration": 2, "test.conditions": wider})
    settings = json.loads((folder / "params.yaml").read_text()) | {"learner": learner}
    (folder / "params.yaml").write_text(json.dumps(settings))
    cli(folder, "run")
    assert "Q of default" in (folder / "results/plot/report.html").read_text()
    cli(folder, "verify")
    cli(folder, "replay", "results/select/best/default", "--attention", "--condition", "wider", "--out", "looks.gif")
    assert (folder / "looks.gif").stat().st_size > 10_000

    open_store(folder)
    model = mlflow.pyfunc.load_model("models:/merge-default/1")
    policy = marl_pipeline.load_policy(folder / "results/select/best/default")
    random = np.random.default_rng(0)
    inputs = {"observations": random.normal(size=(3, 25)), "legal": np.ones((3, 5), bool)}
    with pytest.raises(mlflow.MlflowException, match=r"missing inputs \['memory'\]"):
        model.predict(inputs)
    answer = model.predict(inputs | {"memory": (memory := random.normal(size=(3, 32)))})
    for ours, theirs in zip(answer.values(), policy.act_with_memory(*inputs.values(), memory), strict=True):
        np.testing.assert_array_equal(ours, theirs)
