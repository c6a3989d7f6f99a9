"""A policy for each group of agents, and returns by role."""

import numpy as np
import pytest
import torch
from support import ENVS, check_exact_resume, cli, plan, refusal, tiny_study

import marl_pipeline
from marl_pipeline.config.experiment import load_experiment
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.study import RunFolder
from marl_pipeline.core.tables import read_table
from marl_pipeline.evaluation.rollout import evaluate
from marl_pipeline.policies.saved import save_policy
from marl_pipeline.tasks.settings import scripted_driver
from marl_pipeline.training.trainer import Trainer

CREW, DUEL = {"name": f"{ENVS}:Crew"}, {"name": f"{ENVS}:Duel"}
TALK = {"name": "mpe2.simple_speaker_listener_v4", "max_steps": 4}
MERGE = {"density": "easy", "duration": 3}
QUICK = {"parallel_scenes": 16, "rollout_steps": 2, "reward_scale": 1, "width": 16}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def variant(task, learner=None, episodes=64, **others):
    values = {"task": task, "learner": QUICK | (learner or {}), "train.episodes": episodes, "test.episodes": 40}
    return load_experiment(None, values | {"test.conditions": []} | others).variants["default"]


def trained(planned):
    trainer = Trainer(planned.plans[0])
    while trainer.episodes < trainer.plan.budget:
        trainer.iterate()
    return trainer.learner.policy


@pytest.mark.parametrize(
    ("task", "groups", "expected"),
    [
        (TALK, None, ["speaker", "listener"]),
        (TALK, "shared", []),
        ({"name": "mpe2.simple_spread_v4"}, None, []),
        ({"name": "mpe2.simple_spread_v4"}, "each", ["agent_0", "agent_1", "agent_2"]),
        (MERGE, None, []),
        (MERGE, "by_name", ["through", "ramp"]),
        (MERGE, "each", ["cav_0", "cav_1", "cav_2"]),
        (MERGE, {"first": "cav_0", "rest": ["ramp", "through"]}, ["first", "rest"]),
    ],
)
def test_who_shares_a_policy(task, groups, expected):
    assert list(plan(task=task, learner__groups=groups).groups) == expected


def test_each_group_has_its_own_spaces_and_kind_of_action_and_finds_its_best():
    planned = variant(CREW, {"minibatches": 1, "learning_rate": 0.01}, 3000)
    policy = trained(planned)
    pilot, gunner = (policy.groups[name].settings.spaces for name in ("pilot", "gunner"))
    assert (pilot.observation_size, pilot.bounds, gunner.observation_size, gunner.bounds) == (1, ((0, 4),), 3, None)
    steer, *shots = policy.act([[-1], [1, 0, 0], [0, 0, 1]], groups=["pilot", "gunner", "gunner"])
    assert (steer[0], shots) == (pytest.approx(1, abs=0.3), [0, 2])
    rows = evaluate(policy, planned.test_conditions[0])
    assert rows["return_gunner"].mean() == 1
    np.testing.assert_allclose(rows["return"], (rows["return_pilot"] + 2 * rows["return_gunner"]) / 3, atol=1e-5)
    chance = evaluate(scripted_driver(planned.recipe.task, "random"), planned.test_conditions[0])
    assert chance["return_gunner"].mean() == pytest.approx(1 / 3, abs=0.15)


@pytest.mark.parametrize(
    "learner",
    [
        {"name": "mappo", "memory": "gru"},
        {"name": "mappo", "critic": "local", "memory": "gru", "groups": "each"},
        {"name": "maa2c", "memory": "stack", "critic": "state"},
        {"name": "maacktr"},
        {"name": "madqn", "memory": "stack", "batch_size": 16},
        {"name": "qmix", "memory": "gru", "batch_size": 16},
    ],
    ids=lambda learner: "-".join(map(str, learner.values())),
)
def test_a_run_with_groups_resumes_exactly(learner, tmp_path):
    frozen = {"train.frozen": {"through": "random"}} if learner["name"] == "maacktr" else {}
    planned = variant(MERGE, {"groups": "by_name"} | learner, 24, **{"train.checkpoint_every": 12} | frozen).plans[0]
    check_exact_resume(planned, tmp_path, 12)
    first, last = (marl_pipeline.load_policy(RunFolder(tmp_path / "whole/run").policy(at)) for at in (0, 24))
    for name, policy in last.groups.items():
        assert not torch.equal(policy.head.weight, first.groups[name].head.weight)


def test_resuming_makes_no_group_need_a_mask():
    trainer, resumed = (Trainer(variant(TALK).plans[0]) for _ in range(2))
    resumed.load_state_dict(trainer.state_dict())
    assert not resumed.learner.policy.settings.needs_mask


def test_a_groups_plug_in_encoder_is_not_run_unless_it_is_named(tmp_path):
    policy = Trainer(variant(DUEL).plans[0]).learner.policy
    values = policy.settings.plain()
    values["groups"]["keeper"]["policy"]["encoder"] = "own.py:Encoder"
    policy.settings = type(policy.settings).model_validate(values)
    save_policy(policy, tmp_path / "policy", {})
    with pytest.raises(PipelineError, match="whose code is run only if you name it"):
        marl_pipeline.load_policy(tmp_path / "policy")


def test_a_search_cannot_choose_the_opponent(tmp_path):
    space = {"train.frozen.through": ["random", "idle"]}
    study = tiny_study(tmp_path, {"task": MERGE, "train.frozen.through": "idle", "tune": {"space": space}})
    assert "train.frozen.through" in cli(study, "check", succeeds=False)


def test_the_roles_returns_add_up_to_the_merge_tasks_score():
    planned = variant({"density": "hard"}, {"groups": "by_name"})
    rows = evaluate(scripted_driver(planned.recipe.task, "merge_now"), planned.test_conditions[0]).fillna(0)
    total = rows["return_ramp"] * rows["ramp_cavs"] + rows["return_through"] * (rows["cavs"] - rows["ramp_cavs"])
    np.testing.assert_allclose(total / rows["cavs"], rows["return"], atol=1e-3)
    assert (rows["return_ramp"] != rows["return_through"]).all()


@pytest.mark.parametrize("player", ["idm", "best-hard", "merge_now"])
def test_a_frozen_group_is_played_as_its_player_would(player):
    """With the player in the other seats too, the episodes are the player's own."""
    planned = variant({"density": "hard"}, **{"train.frozen": {"ramp": player}, "test.episodes": 6})
    assert list(planned.plans[0].groups) == ["through"]
    spaces, (driver,) = planned.recipe.task.spaces(), planned.recipe.train.frozen.values()
    actor = scripted_driver(planned.recipe.task, player) if player == "merge_now" else driver.build(spaces)
    headline, idle = planned.test_conditions[0], scripted_driver(planned.recipe.task, "idle")
    for other, is_same in ((actor, True), (idle, False)):
        beside, alone = (
            evaluate(other, one)["return"] for one in (headline, headline.model_copy(update={"cast": None}))
        )
        assert beside.equals(alone) == is_same


def test_opponents_are_scored_by_role_and_against_random_ones():
    planned = variant(DUEL, {"minibatches": 1, "learning_rate": 0.02}, 1500)
    rows = evaluate(trained(planned), planned.test_conditions[0].model_copy(update={"episodes": 400}))
    means = rows.filter(like="return_").mean().to_dict()
    assert (means["return_striker"], means["return_keeper"]) == (1, -1)
    assert means["return_striker_vs_random"] == pytest.approx(2, abs=0.15)
    assert means["return_keeper_vs_random"] == pytest.approx(0.5, abs=0.25)
    assert list(rows["return"]) == list(rows["return_striker_vs_random"])
    assert planned.recipe.select.rule == "last"


def test_against_a_frozen_opponent_the_return_is_the_learners_own(tmp_path):
    save_policy(trained(variant(DUEL, {"minibatches": 1, "learning_rate": 0.02}, 1500)), tmp_path / "rival", {})
    planned = variant(DUEL, {"minibatches": 1, "learning_rate": 0.02}, 1500, **{"train.frozen.striker": "rival"})
    policy = trained(planned)
    assert (list(policy.groups), planned.recipe.select.rule) == (["keeper"], "safety_first")
    assert set(evaluate(policy, planned.test_conditions[0])["return"]) == {-1}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"task": TALK, "learner.groups": {"a": "speaker", "b": "listner"}}, "Did you mean listener"),
        ({"task": TALK, "learner.groups": {"a": "speaker", "b": "speaker"}}, "listed twice"),
        ({"task": TALK, "learner.groups": {"a": "speaker"}}, "no group has listener_0"),
        ({"task": TALK, "learner.groups": {"mean": "speaker", "b": "listener"}}, "return_mean"),
        ({"task": TALK, "learner": {"name": "qmix", "groups": "each"}}, "each has only one"),
        ({"task": CREW, "learner.groups": "shared"}, "discrete actions and others with continuous"),
        ({"task": CREW, "learner.name": "madqn"}, "madqn cannot learn this task's continuous"),
        ({"task": TALK, "train.frozen.speker": "random"}, "Did you mean speaker"),
        ({"task": TALK, "train.frozen.speaker": "nowhere"}, "nowhere is no saved policy's folder"),
        ({"task": TALK, "train.frozen.speaker": "idm"}, "idm drives only the merge task"),
        ({"task": TALK, "train.frozen.speaker": "best-hard"}, "best-hard needs"),
        ({"task": TALK, "train.frozen": {"speaker": "random", "listener": "random"}}, "leaves no group to learn"),
        ({"task": TALK, "test.cross_play": 5}, "no two sides learn against each other"),
        ({"task": DUEL | {"sides": [["striker"], ["striker"]]}}, "each agent once"),
        ({"task": MERGE, "learner.groups": "each", "evaluation.task.density": "hard"}, "no group .* has cav_3"),
    ],
)
def test_what_cannot_work_is_refused(settings, message):
    refusal(settings, message)


@pytest.mark.drill
@pytest.mark.tools
def test_a_study_with_opponents_from_training_to_its_models(tmp_path, monkeypatch):
    import mlflow
    import onnxruntime
    from support import open_store

    task = {"name": "mpe2.simple_adversary_v3", "max_steps": 6}
    settings = {"task": task, "train.seeds": [0, 1], "test.baselines": True, "compare.baseline": "random"}
    study = tiny_study(tmp_path / "study", settings | {"plot.videos": 1, "learner.memory": "gru"})
    assert "the return is that of adversary against random opponents" in cli(study, "run")
    assert "Nothing to compute" in cli(study, "plan")
    cli(study, "verify")
    tables = study / "results/plot/tables"
    assert set(read_table(tables / "verdicts.csv")["metric"]) == {
        f"return_{one}_vs_random" for one in ("adversary", "agent")
    }
    crossed = read_table(tables / "cross_play.csv").set_index(["group", "run_seed"])
    together = read_table(study / "results/test/policies.csv").set_index("run_seed")
    for group, seed in crossed.index:
        assert crossed.loc[(group, seed), f"seed_{seed}"] == pytest.approx(together.loc[seed, f"return_{group}_mean"])
    assert crossed.loc[("agent", 0), "seed_0"] != crossed.loc[("agent", 0), "seed_1"]
    assert (study / "results/plot/videos/default_scene0.mp4").stat().st_size > 1000

    cli(study, "export", "results/select/best/default", "--out", "tag.onnx")
    monkeypatch.chdir(study)
    open_store(study)
    model = mlflow.pyfunc.load_model("models:/merge-default@candidate")
    policy = marl_pipeline.load_policy("results/select/best/default")
    observations, infos = policy.env("test").reset(seed=0)
    rows, groups = np.array([*observations.values()]), [info["group"] for info in infos.values()]
    actions, memory = policy.act_with_memory(rows, groups=groups)
    assert list(policy.act_with_memory(rows)[0]) == list(actions)
    answer = model.predict({"observations": rows, "groups": groups, "memory": np.zeros_like(memory)})
    np.testing.assert_allclose(answer["memory"], memory, atol=1e-6)
    assert list(answer["actions"]) == list(actions)
    own = {"observations": rows[:1, :8], "legal": np.ones((1, 5), bool), "memory": np.zeros_like(memory[:1])}
    exported = onnxruntime.InferenceSession(str(study / "tag-adversary.onnx")).run(None, own)
    assert exported[0][0] == actions[0]
    np.testing.assert_allclose(exported[1], memory[:1], atol=1e-5)


@pytest.mark.drill
def test_a_saved_policy_meets_its_frozen_partners_again_but_runs_no_unnamed_code(tmp_path, monkeypatch):
    study = tiny_study(tmp_path / "study", {"task": MERGE, "train.frozen.through": "own.py:Slow"})
    (study / "own.py").write_text(
        "from marl_pipeline.plugins import DriverSettings\n"
        "class Slow(DriverSettings):\n    def act(self, observations, legal):\n        return 1 + 3 * legal[:, 4]\n"
    )
    cli(study, "run", "--until", "test")
    monkeypatch.chdir(study)
    logged, policy = (
        read_table(study / "results/test/episodes.csv"),
        marl_pipeline.load_policy("results/select/best/default"),
    )
    assert list(marl_pipeline.evaluate(policy)["return"]) == list(logged["return"])
    scene = int(logged["ramp_cavs"].idxmax())
    observations, infos = (env := policy.env("test")).reset(seed=scene)
    total = 0
    while env.agents:
        assert {infos[agent]["group"] for agent in env.agents} == {"ramp"}
        actions = policy.act(
            [observations[one] for one in env.agents], [infos[one]["action_mask"] for one in env.agents]
        )
        observations, *_, infos = env.step(dict(zip(env.agents, actions, strict=True)))
        total += next(iter(infos.values()))["score"]
    assert total == pytest.approx(logged["return"][scene], abs=1e-4)
    (study / "own.py").write_text((study / "own.py").read_text().replace("3 *", "0 *"))
    with pytest.raises(PipelineError, match=r"The code of the plug-in own\.py:Slow \(train\.frozen\.through\)"):
        marl_pipeline.evaluate(policy)
    (study / "params.yaml").unlink()
    with pytest.raises(PipelineError, match=r"played by the plug-in own\.py:Slow"):
        marl_pipeline.evaluate(policy)
