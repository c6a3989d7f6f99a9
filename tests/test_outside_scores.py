"""Other people's environments, where the obvious way to run them would give a wrong score."""

import sys

import gymnasium
import numpy as np
import outside_envs
import psutil
import pytest
import torch
from support import ENVS, cli, faulty, plan, refusal, run, still_running, tiny_study, trained_policy

import marl_pipeline
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.seeding import SceneStream
from marl_pipeline.core.tables import read_table
from marl_pipeline.tasks.extras import Checks, Scenario
from marl_pipeline.tasks.outside import batch, trials
from marl_pipeline.tasks.settings import task_from
from marl_pipeline.training.trainer import Trainer

ONE_WORLD = {"name": f"{ENVS}:OneWorld", "max_steps": 20}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def scored(task, episodes=6):
    return marl_pipeline.evaluate("random", {"task": task, "test.episodes": episodes})


def pair(**options):
    return {"name": f"{ENVS}:Pair", "options": options}


@pytest.mark.drill
@pytest.mark.tools
def test_copies_that_share_a_world_score_as_they_do_alone_in_every_stage(tmp_path):
    study = tiny_study(tmp_path, {"task": ONE_WORLD, "train.monitor_episodes": 2, "test.episodes": 9})
    assert "each gets a process" in cli(study, "check")
    cli(study, "run", "--until", "test", "--set=compute.workers=1")
    for file in ("train/default/seed-0/episodes", "select/episodes", "test/episodes"):
        assert set(read_table(study / f"results/{file}.csv")["return"]) == {12}


def test_their_processes_are_few_when_scoring_and_none_is_left():
    with task_from(ONE_WORLD).build(128, SceneStream("test")) as env:
        before = set(psutil.Process().children(recursive=True))
        env.reset(np.arange(3), np.arange(3))
        own = set(psutil.Process().children(recursive=True)) - before
    assert len(own) == 3
    assert not still_running(own)
    with task_from(ONE_WORLD).build(8, SceneStream("test")) as env:
        assert env.most_running == 4


@pytest.mark.soak
def test_a_second_copy_that_hangs_gets_a_process_too_even_from_a_plain_script(tmp_path):
    asked = {"task": ONE_WORLD | {"options": {"hangs": True}}, "test.episodes": 5}
    script = f"import marl_pipeline\nprint(list(marl_pipeline.evaluate('random', {asked})['return']))"
    (tmp_path / "script.py").write_text(script)
    assert run(tmp_path, sys.executable, "script.py").strip() == str([12.0] * 5)


@pytest.mark.parametrize("name", ["CartPole-v1", "mpe2.simple_spread_v4", f"{ENVS}:Relay", f"{ENVS}:Faulty"])
def test_independent_copies_stay_in_one_process(name):
    assert trials.company(task_from({"name": name})) == "together"


@pytest.mark.drill
def test_an_id_that_only_this_process_knows_is_tried_here(monkeypatch):
    for name in ("Aim", "OneWorld"):
        spec = gymnasium.envs.registration.EnvSpec(f"{name}-v0", getattr(outside_envs, name))
        monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    assert len(scored({"name": "Aim-v0"})) == 6
    assert set(scored({"name": "OneWorld-v0"})["return"]) == {12}
    with pytest.raises(PipelineError, match="cannot be made in another process"):
        trained_policy(task={"name": "OneWorld-v0"})


@pytest.mark.parametrize(
    ("task", "sides"),
    [
        ({"name": "mpe2.simple_tag_v4"}, [["adversary"], ["agent"]]),
        ({"name": "mpe2.simple_adversary_v3"}, [["adversary"], ["agent"]]),
        (pair(pay="a - b, b - a"), [["brief"], ["long"]]),
        (pair(pay="(a, 1 - a) if env.time == 4 else (0, 0)"), [["brief"], ["long"]]),
        (pair(pay="(0.9, -1.1) if env.seed % 9 == 5 else (-0.1, -0.1)", max_cycles=25), [["brief"], ["long"]]),
    ],
    ids=["tag", "adversary", "zero sum", "a winner", "a shared cost"],
)
def test_opponents_are_found_even_under_one_policy(task, sides):
    cast = plan(task=task, learner__groups="shared").cast
    assert (cast.sides, cast.lead) == (sides, sides[0])


def test_a_zero_sum_game_is_no_team_whatever_is_said():
    with pytest.raises(PipelineError, match="whatever one agent gains"):
        scored(pair(pay="a - b, b - a") | {"cooperative": True})


def test_a_zero_sum_game_whose_rewards_the_trial_missed_needs_its_sides_named():
    task = pair(pay="(1, -1) if env.seed < 100 else (0, 0)")
    with pytest.raises(PipelineError, match=r"has opponents.* task\.sides"):
        scored(task)
    assert set(scored(task | {"sides": [["long"], ["brief"]]})["return"]) == {4}


@pytest.mark.parametrize(
    "task",
    [
        {"name": "mpe2.simple_spread_v4"},
        {"name": "mpe2.simple_reference_v3"},
        {"name": "lbforaging:Foraging-8x8-2p-2f-v3", "max_steps": 50},
        pair(pay="a, b"),
        pair(pay="(a, 0) if env.time % 2 else (0, b)"),
        pair(pay="2 * a - b, 2 * b - a") | {"cooperative": True},
    ],
    ids=["spread", "reference", "foraging", "each its own", "paid in turn", "said to be one"],
)
def test_a_team_is_not(task):
    assert Scenario.of(plan(task=task).task).sides() == []


def test_max_steps_outranks_a_registered_limit_and_is_refused_above_any_other():
    assert list(scored({"name": "MountainCar-v0", "max_steps": 600}, 1)["length"]) == [600]
    refusal({"task": pair(max_cycles=25) | {"max_steps": 50}}, "ends its episodes at 25 steps")


@pytest.mark.parametrize("task", [pair(max_cycles=1200), faulty(length=1200)], ids=["declared", "undeclared"])
def test_an_episode_that_would_end_by_itself_is_not_cut(task):
    rows = scored(task, 2)
    assert (list(rows["return"]), "cut_short" in rows) == ([1200, 1200], False)


def test_a_declared_limit_gets_no_note():
    assert Checks.of(task_from(pair(max_cycles=1200))).notes([]) == []


@pytest.mark.drill
def test_only_an_endless_one_is_cut_and_says_so():
    assert scored(faulty(length=-1), 1)[["return", "cut_short"]].to_numpy().tolist() == [[1000, 1]]


def test_one_that_ends_at_random_but_not_under_this_policy_is_an_error(monkeypatch):
    class Balancing:
        def act(self, observations, legal):
            return (observations @ [0.1, 0.5, 10, 2] > 0).astype(int)

    monkeypatch.setattr(batch, "LEAST_PATIENCE", 1100)
    asked = {"task.name": "gymnasium.envs.classic_control:CartPoleEnv", "test.episodes": 1}
    with pytest.raises(PipelineError, match=r"still running at step 1101 .* set task\.max_steps"):
        marl_pipeline.evaluate(Balancing(), asked)


@pytest.mark.parametrize("name", ["mappo", "madqn"])
def test_an_agent_that_is_truncated_early_is_worth_as_much_as_one_that_stays(name):
    """Each step pays 1 for ever, so at a discount of 0.5 every value is 2. Without a future, `brief`'s would be 1."""
    own = {"critic": "local", "minibatches": 1} if name == "mappo" else {"target_rate": 0.3, "batch_size": 32}
    learner = {"name": name, "parallel_scenes": 4, "rollout_steps": 4, "reward_scale": 1, "discount": 0.5, "width": 16}
    learner["groups"] = "shared"
    trainer = Trainer(plan(task=pair(leaves=1), learner=learner | own | {"learning_rate": 0.02}, train__episodes=600))
    while trainer.episodes < trainer.plan.budget:
        trainer.iterate(lambda record: None)
    inputs, everyone = trainer.learner.policy.normalizer(torch.eye(2)[None]), torch.ones(1, 2, dtype=torch.bool)
    with torch.no_grad():
        if name == "mappo":
            values = trainer.learner.forward(inputs, torch.ones(1, 2, 2, dtype=torch.bool), everyone)[1]
        else:
            values = trainer.learner.policy(torch.eye(2), torch.ones(2, 2, dtype=torch.bool)).amax(-1)
    np.testing.assert_allclose(values.flatten(), [2, 2], atol=0.15)


def test_pettingzoo_users_are_told_that_it_was_truncated():
    from marl_pipeline.tasks.parallel_env import TaskParallelEnv

    (env := TaskParallelEnv(task_from(pair(leaves=1)))).reset(seed=0)
    _, _, terminated, truncated, _ = env.step(dict.fromkeys(env.agents, 0))
    assert (list(terminated.values()), list(truncated.values()), env.agents) == ([0, 0], [1, 0], ["agent_1"])


def test_a_seed_that_the_environment_cannot_take_shows_before_training(tmp_path):
    code = "import outside_envs\nclass Short(outside_envs.Aim):\n    def reset(self, *, seed, options=None):\n"
    (tmp_path / "short.py").write_text(f"{code}        seed.to_bytes(2)\n        return super().reset(seed=seed)\n")
    refusal({"task.name": "short.py:Short"}, "OverflowError")
    trained_policy(task={"name": f"{ENVS}:Aim"}, learner__parallel_scenes=8, train__episodes=16)


@pytest.mark.soak
@pytest.mark.tools
def test_data_counts_under_any_key_and_what_it_writes_does_not(tmp_path):
    (tmp_path / "pay.txt").write_text("1")
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept/extra.in").write_text("0")
    task = {"name": f"{ENVS}:Logging", "options": {"demand_log": "pay.txt", "into": "kept"}}
    task["metrics"] = {"reward/speed": "max"}
    study = tiny_study(tmp_path, {"task": task, "select.metric": "reward/speed", "plot.formats": ["svg"]})

    def speed_after(*arguments):
        output = cli(study, "run", *arguments)
        return read_table(study / "results/test/conditions.csv")["reward/speed_mean"][0], "already finished" in output

    assert speed_after() == (1, False)
    assert speed_after("--until=test") == (1, True)
    (tmp_path / "pay.txt").write_text("2")
    assert speed_after("--until=test") == (2, False)
    (tmp_path / "kept/extra.in").write_text("1")
    assert speed_after("--until=test") == (3, False)
    (tmp_path / "kept/read_by_a_simulator.xml").write_text("")
    assert speed_after("--until=test", "--set=task.max_steps=9") == (3, False)
    (tmp_path / "kept/read_by_a_simulator.xml").write_text("edited")
    assert speed_after("--until=test", "--set=task.max_steps=9") == (3, False)
