"""Actions leave in the environment's own form, and are chosen as they were when the policy was scored."""

import mlflow
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from outside_envs import Dials, Relay
from pettingzoo.test import parallel_api_test
from support import ENVS, cli, condition, open_store, plan, tiny_study

import marl_pipeline
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.tables import read_table
from marl_pipeline.evaluation.rollout import evaluate
from marl_pipeline.policies.saved import save_policy
from marl_pipeline.training.trainer import Trainer


class Pair(Relay):
    """Agents whose actions differ, each paid its action's sum."""

    possible_agents = ("early", "stayer")

    def __init__(self, kind):
        self.spaces = {
            "starts": [spaces.Discrete(2, start=5), spaces.Discrete(3, start=-7)],
            "ranges": [spaces.Box(10, 11, (2,)), spaces.Box(-4, -2, (2,))],
            "shapes": [spaces.Discrete(2, start=5), spaces.MultiDiscrete([2, 3])],
        }[kind]

    def observation_space(self, agent):
        return spaces.Box(0, 1, (1,))

    def action_space(self, agent):
        return self.spaces[agent == "stayer"]

    def _observe(self, agents):
        return {agent: np.ones(1, np.float32) for agent in agents}

    def step(self, actions):
        assert all(self.action_space(agent).contains(action) for agent, action in actions.items()), actions
        self.agents, paid = [], {agent: float(np.sum(action)) for agent, action in actions.items()}
        return self._observe(paid), paid, dict.fromkeys(paid, True), dict.fromkeys(paid, False), {}


def saved(folder, task, **learner):
    """A policy whose actions vary, and the overrides that trust its task."""
    learner = {"groups": "shared", "width": 8, "parallel_scenes": 2, "rollout_steps": 4} | learner
    trainer = Trainer(plan(task=task, learner=learner))
    trainer.iterate()
    torch.nn.init.normal_(trainer.learner.policy.head.weight, std=3, generator=torch.Generator().manual_seed(0))
    save_policy(trainer.learner.policy, folder / "policy", {"task": trainer.plan.task.plain(), "plug_ins": {}})
    (folder / "params.yaml").write_text(f"task: {{name: '{task['name']}', options: {task.get('options', {})}}}")
    return marl_pipeline.load_policy(folder / "policy"), trainer.plan.task


class Wrapped:
    def __init__(self, policy):
        self.act = policy.act


TASKS = [{"name": f"{ENVS}:Dials", "options": {"kind": kind}, "max_steps": 4} for kind in Dials.SPACES]
TASKS += [{"name": f"{__file__}:Pair", "options": {"kind": kind}} for kind in ("starts", "ranges", "shapes")]


@pytest.mark.drill
@pytest.mark.parametrize("task", TASKS, ids=lambda task: task["options"]["kind"])
def test_act_a_driver_and_onnx_use_the_environments_own_form(task, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    policy, scored = saved(tmp_path, task)
    env, own = policy.env("test"), scored.make()
    observations, infos = env.reset(seed=0)
    rows = np.array(list(observations.values()))
    legal = np.array(
        [info.get("action_mask", np.ones(policy.settings.spaces.actions)) for info in infos.values()], bool
    )
    actions = policy.act(rows, legal)
    for space, action in zip(getattr(own, "spaces", None) or [own.action_space], actions, strict=True):
        assert space.contains(action)
    if task["options"]["kind"] == "offset":
        parallel_api_test(env, 10)

    expected = evaluate(policy, condition(scored, 5, "test"))["return"]
    overrides = {"test.episodes": 5, "task.max_steps": task.get("max_steps")}
    np.testing.assert_allclose(marl_pipeline.evaluate(Wrapped(policy), overrides)["return"], expected, atol=1e-4)

    output = cli(tmp_path, "export", "policy", "--set=select.episodes=1", succeeds=not isinstance(actions, list))
    if isinstance(actions, list):
        assert "different shapes" in output
    else:
        (found,) = onnxruntime.InferenceSession("policy.onnx").run(None, {"observations": rows, "legal": legal})
        np.testing.assert_allclose(found, actions, atol=1e-5, strict=True)


def test_a_driver_is_told_the_form_that_it_missed():
    class Numbers:
        def act(self, observations, legal):
            return np.full(len(observations), 2)

    with pytest.raises(PipelineError, match="whole numbers from -1 to 1"):
        marl_pipeline.evaluate(Numbers(), {"task": TASKS[1], "test.episodes": 1})


@pytest.mark.parametrize(
    ("mask_from", "masking", "needed"), [(None, True, False), (1, True, True), (3, True, True), (1, False, False)]
)
def test_only_a_policy_that_has_met_a_mask_needs_one(mask_from, masking, needed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = {"kind": "offset"} | ({"mask_from": mask_from} if mask_from else {})
    policy, _ = saved(tmp_path, {"name": f"{ENVS}:Dials", "options": options}, masking=masking)
    if needed:
        with pytest.raises(ValueError, match="trained with an action mask"):
            policy.act(np.zeros((1, 3)))
    else:
        assert policy.act(np.zeros((1, 3))).shape == (1,)


@pytest.mark.soak
@pytest.mark.tools
def test_a_policy_that_was_scored_with_draws_draws_by_every_route(tmp_path, monkeypatch):
    variants = {
        "offset": {},
        "grid": {"task.options.kind": "grid"},
        "values": {"learner": {"name": "madqn", "minibatches": None}},
    }
    task = {"name": f"{ENVS}:Dials", "options": {"kind": "offset"}, "max_steps": 1}
    settings = {"task": task, "evaluation.actions": "sampled", "variants": variants, "select.episodes": 2000}
    monkeypatch.chdir(tiny_study(tmp_path, settings | {"select.rule": "last"}))
    cli(tmp_path, "run")
    chosen = read_table(tmp_path / "results/test/episodes.csv").groupby("variant")["actions"].agg(set)
    assert chosen.to_dict() == {"offset": {"sampled"}, "grid": {"sampled"}, "values": {"greedy"}}
    assert set(marl_pipeline.evaluate("results/select/best/values")["actions"]) == {"greedy"}

    open_store(tmp_path)
    rows = np.random.default_rng(0).uniform(-1, 1, (20_000, 3)).astype(np.float32)
    for name in ("offset", "grid"):
        policy = marl_pipeline.load_policy(folder := f"results/select/best/{name}")
        inputs = {"observations": rows, "legal": np.ones((len(rows), policy.settings.spaces.actions), bool)}
        cli(tmp_path, "export", folder)
        model, stated = mlflow.pyfunc.load_model(f"models:/merge-{name}@candidate"), policy.scoring.validation
        session = onnxruntime.InferenceSession("policy.onnx")
        same = {key: np.repeat(one[:1], 200, axis=0) for key, one in inputs.items()}
        for actions in (policy.act(**same), model.predict(same), session.run(None, same)[0]):
            assert len(np.unique(actions, axis=0)) > 1
        for actions in (policy.act(**inputs), model.predict(inputs), session.run(None, inputs)[0]):
            returns = actions.reshape(len(rows), -1) @ np.arange(1, actions[0].size + 1)
            assert returns.mean() == pytest.approx(stated["return_mean"], abs=0.1 * stated["return_std"])
            assert returns.std() == pytest.approx(stated["return_std"], rel=0.07)

    policy.seed(3)
    first = policy.act(rows[:9])
    policy.seed(3)
    assert np.array_equal(first, policy.act(rows[:9]))
