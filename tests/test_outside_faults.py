"""Other people's environments, where they are odd or at fault."""

import json
import re

import numpy as np
import pytest
from support import ENVS, TOY, cli, condition, contents, faulty, open_store, plan, tiny_study, trained_policy

import marl_pipeline
from marl_pipeline.config.experiment import load_experiment
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.tables import read_table
from marl_pipeline.evaluation.rollout import evaluate
from marl_pipeline.tasks.settings import scripted_driver, task_from

QUICK = {"learner": {"parallel_scenes": 4, "rollout_steps": 5}, "train__episodes": 8}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def scored(task, episodes=6):
    return marl_pipeline.evaluate("random", {"task": task, "test.episodes": episodes})


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16"])
def test_every_action_lies_in_the_space(dtype):
    policy, _ = trained_policy(task=faulty(bound=0.1, dtype=dtype), **QUICK)  # the environment checks each
    for push in (-50, 50):
        policy.head.bias.data.fill_(push)
        (action,) = policy.act([[0.0]])
        assert abs(float(action[0])) <= float(np.dtype(dtype).type(0.1))
        assert action[0] == pytest.approx(0.1 * np.sign(push), rel=1e-3)


def test_bounds_that_stand_for_infinity_are_refused():
    with pytest.raises(PipelineError, match="needs finite bounds"):
        plan(task=faulty(bound=float(np.finfo(np.float32).max)))


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("observation", "gave NaN or infinity in its observation"),
        ("reward", "gave NaN or infinity in its reward"),
        ("infinite", "gave NaN or infinity in its reward"),
        ("raises", "failed"),
        ("pair", "failed"),
    ],
)
def test_a_fault_names_the_environment_the_scene_and_the_step(fault, words):
    with pytest.raises(PipelineError, match=rf"Faulty {words} at step 3 of test scene 4\b"):
        scored(faulty(fault=fault, at=4))
    with pytest.raises(PipelineError, match=rf"Faulty {words} at step 3 of training scene 0\b"):
        trained_policy(task=faulty(fault=fault), **QUICK)


def test_a_fault_in_another_process_or_in_a_metric_is_named_too():
    with pytest.raises(PipelineError, match=r"step 3 of test scene 1 \(seed 1\): KeyError: 'wheel'"):
        scored(faulty(fault="raises", at=1) | {"processes": 1})
    with pytest.raises(PipelineError, match=r"an infinite cost \(m\) at step 5 of test scene 2"):
        scored(faulty(fault="cost", at=2) | {"metrics": {"cost (m)": "max"}})


def test_nan_in_an_empty_slot_is_nobodys_fault():
    assert len(scored({"name": TOY})) == 6


def test_a_reward_may_be_an_array_of_one_number():
    assert set(scored(faulty(fault="array"))["return"]) == {5}


@pytest.mark.parametrize("event", ["is_success", "crashed"])
def test_an_event_that_is_told_of_only_when_it_happens_has_its_column(event):
    assert list(np.flatnonzero(scored(faulty(fault=event, at=130), 140)[event] != 0)) == [130]
    assert event not in scored(faulty())


def test_a_limit_that_was_asked_for_does_not_count_as_cutting_an_episode_short():
    for limit, total in ((2000, 1500), (7, 7)):
        rows = scored(faulty(length=1500) | {"max_steps": limit}, 1)
        assert (rows["return"][0], "cut_short" in rows) == (total, False)


@pytest.mark.soak
@pytest.mark.tools
def test_the_report_and_mlflow_show_small_returns_late_events_cuts_and_any_name(tmp_path):
    variants = {
        "small": {"task.options.pay": 0.008, "task.metrics": {"cost (m)": "sum"}},
        "late": {"task.options.fault": "is_success"},
        "long": {"task.options.length": -1, "train.episodes": 2, "learner.rollout_steps": 500},
    }
    output = cli(tiny_study(tmp_path, {"task": faulty(), "variants": variants}), "run")
    assert re.search(r"small +main +3 +0\.040 ", output)
    page = (tmp_path / "results/plot/report.html").read_text()
    assert "reached a test return of 0.040" in page
    assert all("cut short at the default limit" in text for text in (output, page))
    table = read_table(tmp_path / "results/plot/tables/headline.csv").set_index("variant")
    assert (table.loc["late", "is_success_mean"], table.loc["long", "cut_short_mean"]) == (1, 1)
    (found,) = open_store(tmp_path).search_runs(["1"], "attributes.run_name = 'small seed 0'")
    assert [value for key, value in found.data.metrics.items() if key.startswith("test/cost")] == [10]
    assert [value for key, value in found.data.params.items() if "cost" in key] == ["sum"]


@pytest.mark.drill
@pytest.mark.tools
def test_a_bad_test_scene_leaves_the_old_results_whole(tmp_path):
    cli(tiny_study(tmp_path, {"task": faulty(fault="reward", at=3)}), "run")
    before = contents(tmp_path / "results")
    assert "at step 3 of test scene 3" in cli(tmp_path, "run", "--set=test.episodes=8", succeeds=False)
    after = contents(tmp_path / "results")
    assert all(name.startswith("settings/") for name in before | after if before.get(name) != after.get(name))


@pytest.mark.parametrize(
    ("name", "team", "why"),
    [("merge-v0", True, "this road places no more"), ("highway-fast-v0", False, "needs a MultiAgentAction")],
)
def test_cars_that_would_not_be_driven_are_refused(name, team, why):
    sees = {"type": "MultiAgentObservation", "observation_config": {"type": "Kinematics"}}
    does = {"type": "MultiAgentAction", "action_config": {"type": "DiscreteMetaAction"}}
    config = {"controlled_vehicles": 2} | ({"observation": sees, "action": does} if team else {})
    with pytest.raises(PipelineError, match=f"only one car is driven: .*{why}"):
        plan(task={"name": name, "options": {"config": config}})


@pytest.mark.drill
@pytest.mark.filterwarnings("ignore:.*out of date")
def test_highway_envs_intersection_keeps_its_drivers_to_itself():
    from highway_env.vehicle.behavior import IDMVehicle

    def rows(name, **keys):
        task = task_from({"name": name, **keys})
        return evaluate(scripted_driver(task, "random"), condition(task, 1, "test"))

    before = rows("merge-v0", max_steps=6), rows("merge", backend="highway_env", duration=4)
    ours = rows("intersection-v0", max_steps=3)
    assert (IDMVehicle.DISTANCE_WANTED, IDMVehicle.COMFORT_ACC_MAX, IDMVehicle.COMFORT_ACC_MIN) == (10, 3, -5)
    assert rows("merge-v0", max_steps=6).equals(before[0])
    assert rows("merge", backend="highway_env", duration=4).equals(before[1])
    assert ours["length"][0] == 3


@pytest.mark.drill
def test_its_own_drivers_keep_the_habits_that_it_gave_them(monkeypatch):
    from highway_env.vehicle.behavior import IDMVehicle

    seen, act = set(), IDMVehicle.act
    monkeypatch.setattr(IDMVehicle, "act", lambda self, *given: seen.add(self.DISTANCE_WANTED) or act(self, *given))
    scored({"name": "intersection-v0", "max_steps": 1}, 1)
    assert seen == {7}


@pytest.mark.drill
def test_check_warns_where_the_default_budgets_meet_a_slow_environment(tmp_path):
    slow = f"--set=task={json.dumps({'name': f'{ENVS}:Slow', 'max_steps': 20})}"
    assert re.search(r"slow for these budgets: .* about 1\d\.\d hours", cli(tmp_path, "check", slow))
    assert "Warning" not in cli(tiny_study(tmp_path, {}), "check", slow)


@pytest.mark.parametrize(
    ("name", "learner"),
    [
        ("CartPole-v1", "mappo"),
        ("Acrobot-v1", "vdn"),
        ("Pendulum-v1", "masac"),
        ("MiniGrid-Empty-5x5-v0", "mappo"),
        ("classic/tictactoe-v3", "madqn"),
        ("mpe2.simple_speaker_listener_v4", "mappo"),
        pytest.param("vmas/balance", "mappo", marks=pytest.mark.drill),
    ],
)
def test_init_starts_an_outside_task_from_its_recipe(tmp_path, name, learner):
    cli(tmp_path, "init", "study", "--task", name)
    params = load_experiment(tmp_path / "study/params.yaml").params
    assert (params.task.name, params.learner.name) == (name, learner)
    assert params.train.steps


def test_init_makes_nothing_for_a_task_that_does_not_exist(tmp_path):
    assert "Did you mean: `Acrobot`" in cli(tmp_path, "init", "study", "--task", "Acrobat-v1", succeeds=False)
    assert not (tmp_path / "study").exists()
