"""Outside tasks that are batched, slow, turn-based, wrapped or drawn."""

import numpy as np
import psutil
import pytest
import torch
from PIL import Image
from support import ENVS, cli, condition, plan, refusal, tiny_study, trained_policy

import marl_pipeline
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.processes import OWN_CORES
from marl_pipeline.core.seeding import SceneStream
from marl_pipeline.core.tables import read_table
from marl_pipeline.evaluation.rollout import evaluate
from marl_pipeline.tasks.outside.batch import OutsideBatch
from marl_pipeline.tasks.outside.vector import VectorBatch
from marl_pipeline.tasks.settings import scripted_driver, task_from
from marl_pipeline.training.trainer import Trainer

NOUGHTS = {"name": "classic/tictactoe-v3"}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_vector_entry_point_trains_on_true_transitions_and_true_episodes():
    trainer = Trainer(plan(task={"name": "CartPole-v1", "max_steps": 15}, learner__parallel_scenes=4))
    assert isinstance(trainer.collector.env, VectorBatch)
    rollout, finished = trainer.collector.collect(100, 10**6)
    before, after, alive = rollout.observation.features, rollout.next_observation.features, rollout.observation.alive
    torch.testing.assert_close(after[alive][:, 0], before[alive][:, 0] + 0.02 * before[alive][:, 1])
    returns, lengths = (np.hstack([one.columns[name] for one in finished]) for name in ("return", "length"))
    assert list(returns) == list(lengths)
    assert lengths.min() < lengths.max() == 15
    assert rollout.next_observation.alive[rollout.truncated].all()


def test_a_pool_needs_each_scenes_own_seed_and_so_single_environments():
    trainer = Trainer(plan(task={"name": "CartPole-v1"}, train__pool={"instances": 2}))
    assert isinstance(trainer.collector.env, OutsideBatch)


@pytest.mark.drill
@pytest.mark.parametrize(("name", "options"), [("balance", {}), ("simple_tag", {"continuous_actions": False})])
def test_vmas_in_a_batch_gives_what_each_scene_gives_alone(name, options):
    task = task_from({"name": f"vmas/{name}", "options": options, "max_steps": 8})
    task = task.changed({"metrics": {"pos_rew": "sum"}}) if name == "balance" else task
    played = []
    for env in (
        task.build(3, SceneStream("test")),
        OutsideBatch(task.changed({"processes": 0}), 3, SceneStream("test")),
    ):
        with env:
            seen, generator = [env.reset(np.array([0, 2]), np.array([5, 9])).features], torch.Generator().manual_seed(0)
            for _ in range(8):
                actions = torch.rand(3, env.agents, *task.spaces().action_shape, generator=generator)
                step = env.step(actions if task.spaces().bounds else (3 * actions).long())
                seen += step.observation.features, step.reward, step.truncated
            told = env.outcomes(np.array([0, 2]))
            played.append([*(one[[0, 2]] for one in seen), *(torch.tensor(told[key]) for key in task.metrics or ())])
    torch.testing.assert_close(*played, atol=1e-3, rtol=1e-3)


@pytest.mark.drill
@pytest.mark.parametrize(("name", "processes"), [("Slow", 2), ("Aim", 0), ("SlowAndLoose", 0)])
def test_a_slow_environment_gets_the_free_cores_if_that_changes_no_result(name, processes, monkeypatch):
    monkeypatch.setenv(OWN_CORES, "2")
    with task_from({"name": f"{ENVS}:{name}"}).build(4, SceneStream("train")) as env:
        before = set(psutil.Process().children(recursive=True))
        env.reset(np.arange(4), np.arange(4))
        assert len(set(psutil.Process().children(recursive=True)) - before) == processes


def test_in_a_game_of_turns_the_loser_hears_of_it_while_it_waits():
    with task_from(NOUGHTS).build(1, SceneStream("test")) as env:
        seen = env.reset(np.array([0]), np.array([0]))
        assert (seen.features[0, :, -1].tolist(), seen.legal[0].sum(-1).tolist()) == ([0, 1], [9, 1])
        steps = [env.step(torch.tensor([[move, move]])) for move in (0, 3, 1, 4, 2)]
    assert [step.reward[0].tolist() for step in steps] == [[0, 0]] * 4 + [[1, -1]]
    assert [bool(step.terminated) for step in steps] == [False] * 4 + [True]


@pytest.mark.drill
def test_random_play_has_the_known_odds_and_a_policy_takes_the_games_own_observation():
    rows = marl_pipeline.evaluate("random", {"task": NOUGHTS, "test.episodes": 600})
    for column, odds in (("return_player_1", 0.297), ("return_player_2_vs_random", -0.297), ("return", 0)):
        assert rows[column].mean() == pytest.approx(odds, abs=0.1)
    policy, _ = trained_policy(task=NOUGHTS, learner__parallel_scenes=4, train__episodes=8)
    assert list(policy.act([np.zeros((3, 3, 2))], [np.arange(9) == 7])) == [7]


def test_wrappers_change_the_score_and_those_for_training_do_not():
    clip = {"name": "gymnasium.wrappers:ClipReward", "options": {"max_reward": 0.25}}
    stack = {"name": "gymnasium.wrappers:FrameStackObservation", "options": {"stack_size": 2}}
    base = {"name": "CartPole-v1", "max_steps": 5}
    for key, score in (("wrappers", 1.25), ("training_wrappers", 5)):
        assert set(marl_pipeline.evaluate("random", {"task": base | {key: [clip]}, "test.episodes": 2})["return"]) == {
            score
        }
        trainer = Trainer(plan(task=base | {key: [clip]}, learner__parallel_scenes=2))
        assert set(trainer.iterate().episodes[0]["return"]) == {1.25}
    assert plan(task=base | {"wrappers": [stack]}).task.spaces().observation_size == 8
    refusal({"task": base | {"training_wrappers": [stack]}}, "change what agents see")
    refusal({"task": base | {"wrappers": ["ClipReward"]}}, "should name a wrapper as module:Class")
    refusal({"task": base | {"wrappers": ["gymnasium.wrappers:Clip"]}}, "cannot load")


@pytest.mark.drill
def test_a_wrapper_counts_as_code(tmp_path, monkeypatch):
    code = "import gymnasium\ndef paid(env):\n    return gymnasium.wrappers.TransformReward(env, lambda _: {})\n"
    study = tiny_study(
        tmp_path / "study", {"task": {"name": "CartPole-v1", "max_steps": 3, "wrappers": ["own.py:paid"]}}
    )
    for pay in (2, 3):
        (study / "own.py").write_text(code.format(pay))
        cli(study, "run", "--until=test")
        assert set(read_table(study / "results/test/episodes.csv")["return"]) == {3 * pay}
    (study / "own.py").write_text(code.format(4))
    assert "own.py:paid (task.wrappers.0) is not that" in cli(
        study, "evaluate", "results/select/best/default", succeeds=False
    )


@pytest.mark.drill
def test_replay_draws_what_the_environment_draws_and_traces_any(tmp_path):
    task = ["--set=task.name=CartPole-v1", "--seed=3"]
    cli(tmp_path, "replay", "random", *task, "--out=pole.gif", "--trace=pole.csv")
    row = evaluate(scripted_driver(pole := task_from("CartPole-v1"), "random"), condition(pole, 1, "test", seeds=[3]))
    assert read_table(tmp_path / "pole.csv")["reward"].sum() == row["return"][0]
    with Image.open(tmp_path / "pole.gif") as video:
        assert video.n_frames > row["length"][0] / 2
    assert "cannot be drawn" in cli(tmp_path, "replay", "random", f"--set=task.name={ENVS}:Aim", succeeds=False)


@pytest.mark.drill
@pytest.mark.parametrize(("name", "options"), [("simple_speaker_listener", {}), ("give_way", {"obs_noise": 0.1})])
def test_vmas_scenes_that_a_batch_would_tie_together_are_kept_apart(name, options):
    task = task_from({"name": f"vmas/{name}", "options": options, "processes": 0})

    def seen(scenes):
        with task.build(len(scenes), SceneStream("test")) as env:
            env.reset(np.arange(len(scenes)), np.array(scenes))
            return env.step(torch.zeros(len(scenes), env.agents, task.spaces().actions)).observation.features

    together = seen([1, 2, 3, 4, 5])
    assert len(together[:, 0].unique(dim=0)) > 1
    assert torch.equal(together[4], seen([5])[0])


@pytest.mark.drill
def test_vmas_refuses_what_it_cannot_take():
    with pytest.raises(PipelineError, match="VMAS steps all scenes in one call"):
        plan(task={"name": "vmas/balance", "processes": 2})
