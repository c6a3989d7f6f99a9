"""A key that is set either acts or is refused, by every way in."""

import json
import re

import pytest
from support import EXAMPLES, REPOSITORY, cli, commit, new_study, plan, refusal, run, tiny_study, yaml_values

import marl_pipeline
from marl_pipeline.config.experiment import load_experiment, write_overrides
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.overrides import merged
from marl_pipeline.tasks.extras import Description, Supervision

# As `init` wrote them in release 0.2.0.
RELEASED = "task: {density: hard, supervisor_horizon: null, supervisor: joint}\nlearner: {name: mappo, preset: fast}\n"


def recipe_of(tmp_path, text, overrides=None, variant="default"):
    (file := tmp_path / "params.yaml").write_text(text)
    return load_experiment(file, overrides).variants[variant].recipe


@pytest.mark.parametrize("name", ["joint", "priority", "envelope"])
@pytest.mark.parametrize("file", ["", RELEASED, (REPOSITORY / "params.yaml").read_text()], ids=["none", "old", "new"])
def test_naming_a_supervisor_turns_it_on(tmp_path, file, name):
    keys = {"task.supervisor": name, "task.target_speeds": [0, 15, 30]}
    assert recipe_of(tmp_path, file).task.supervisor_horizon == 0
    assert recipe_of(tmp_path, file, keys).task.supervisor_horizon == 8
    assert recipe_of(tmp_path, file, {"variants.named": keys}, "named").task.supervisor_horizon == 8
    assert recipe_of(tmp_path, file, keys | {"task.supervisor_horizon": 0}).task.supervisor_horizon == 0


def test_so_does_editing_the_shipped_file_as_dvc_does(tmp_path):
    text = (REPOSITORY / "params.yaml").read_text().replace("  supervisor: null ", "  supervisor: joint")
    assert Description.of(recipe_of(tmp_path, text).task).labels()["supervisor"] == "joint 8"


def test_no_supervisor_means_none_for_a_saved_policy():
    assert not Supervision.of(marl_pipeline.load_policy("robust-hard").env(supervisor=None).task).keys()


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"learner.memory": {"name": "gru", "frames": 8}}, "learner.memory.frames"),
        ({"learner.memory": {"name": "stack", "width": 32}}, "learner.memory.width"),
        ({"learner.memory": {"name": "stack", "sequence_length": 4}}, "learner.memory.sequence_length"),
        ({"learner.memory": {"name": "gru", "burn_in": 4}}, "learner.memory.burn_in"),
        ({"learner": {"name": "masac", "preset": "fast"}, "task.control": "continuous"}, "learner.preset"),
        ({"learner": {"name": "maa2c", "optimizer": "adam", "rmsprop_alpha": 0.5}}, "learner.rmsprop_alpha"),
        ({"task": {"supervisor": "priority", "supervisor_extension": 9}}, "task.supervisor_extension"),
        ({"task.sumo.car_following": "krauss"}, "task.sumo.car_following"),
        ({"task.waypoints": 5}, "task.waypoints"),
        ({"task": {"density": "easy", "inflow": {"main": 900}}}, "task.density"),
        ({"task.reward": {"kind": "local", "global_share": 0.9}}, "task.reward.global_share"),
        ({"task.reward.lane_change": 9}, "task.reward.lane_change"),
        ({"task.reward.override": 1}, "task.reward.override"),
        ({"evaluation.task.reward.collision": 1}, "evaluation.task.reward.collision"),
        ({"test.conditions.x.task": {"max_steering": 0.2, "duration": 9}}, "test.conditions.x.task.max_steering"),
        ({"select": {"rule": "return", "max_collision_rate": 0.1}}, "select.max_collision_rate"),
        ({"compare.min_seeds": 3}, "compare.min_seeds"),
    ],
)
def test_a_key_that_would_do_nothing_is_refused_wherever_it_is_written(tmp_path, keys, named):
    message = f"{re.escape(named)}: would do nothing, since"
    refusal(keys, message)
    (tmp_path / "params.yaml").write_text(json.dumps(merged({}, keys), indent=1))
    for overrides in ({}, {"plot.dpi": 70}):
        with pytest.raises(PipelineError, match=rf"params.yaml:\d+: {message}"):
            load_experiment(tmp_path / "params.yaml", overrides)
    if not named.startswith("compare"):
        with pytest.raises(PipelineError, match=rf"variants\.b\.{message}"):
            recipe_of(tmp_path, json.dumps({"variants": {"a": {}, "b": keys}}))


def test_one_that_acts_somewhere_is_not(tmp_path):
    plan(learner={"name": "madqn", "memory": {"name": "gru", "burn_in": 2}})
    plan(task__sumo__car_following="krauss", test__conditions=["sumo"])
    plan(task__waypoints=3, learner={"name": "maa2c", "preset": "fast"})
    text = f"{RELEASED}variants: {{a: {{learner.name: maa2c}}, b: {{learner.name: madqn}}}}"
    assert recipe_of(tmp_path, text, variant="a").learner.parallel_scenes == 128


def test_an_override_may_strand_a_key_of_the_file_and_the_settings_that_it_records_are_valid(tmp_path):
    (file := tmp_path / "params.yaml").write_text(RELEASED)
    recorded = load_experiment(file, {"learner.name": "maa2c"}).text
    assert recipe_of(tmp_path, recorded).learner.name == "maa2c"


def test_stranded_keys_leave_names_with_dots_whole(tmp_path):
    (file := tmp_path / "params.yaml").write_text("variants: {a0.3: {task.reward.global_share: 0.3}, b: {}}")
    file.write_text(load_experiment(file, {"task.reward.kind": "local"}).text)
    assert list(load_experiment(file).variants) == ["a0.3", "b"]


def test_a_phase_of_the_curriculum_is_held_to_it_too():
    phases = [{"episodes": 9, "task": {"density": "easy"}}]
    refusal({"task.inflow.main": 900, "train.curriculum": phases}, "curriculum.0.task.density: would do nothing")


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("train: {steps: 5000}", {"train.episodes": 9}),
        ("test: {seeds: [1]}", {"test.episodes": 9}),
        ("task: {supervisor_horizon: 0}", {"task.supervisor": "priority"}),
    ],
)
def test_an_override_that_another_key_outranks_is_refused(tmp_path, text, keys):
    for overrides in (keys, {"variants.b": keys}):
        with pytest.raises(PipelineError, match="would do nothing"):
            recipe_of(tmp_path, text, overrides)


def test_selection_follows_the_metrics_better_end_unless_told():
    def goal(**select):
        return load_experiment(None, {"select": select}).variants["default"].recipe.select.goal

    assert (goal(metric="rms_jerk"), goal(metric="min_ttc")) == ("lowest", "highest")
    assert goal(metric="rms_jerk", goal="highest") == "highest"


def test_ippo_and_iql_are_names_and_a_local_critic_is_called_ippo(tmp_path):
    assert plan(learner={"name": "ippo"}).learner.plain() == plan(learner__critic="local").learner.plain() | {
        "name": "ippo"
    }
    assert plan(learner__name="iql").learner.plain() == plan(learner__name="madqn").learner.plain() | {"name": "iql"}
    refusal({"learner": {"name": "ippo", "critic": "central"}}, "learner.critic")
    assert "default: ippo on" in cli(REPOSITORY, "check", "--set", "learner.critic=local")
    assert "default: mappo on" in cli(tmp_path, "check")


@pytest.mark.drill
def test_a_metrics_wording_trains_and_scores_nothing_again(tmp_path):
    metric = {"name": f"{EXAMPLES}/metric.py:Tailgating"}
    study = tiny_study(tmp_path, {"task": {"duration": 2, "metrics": {"close": metric}}})
    cli(study, "run", "--until=test")
    jobs = set(study.glob(".work/*/**/job.json"))
    wording = {"label": "Too near", "unit": "cars", "better": "highest", "is_rate": False}
    write_overrides(study / "params.yaml", {"task.metrics.close": wording})
    assert "Too near, cars" in " ".join(cli(study, "run", "--until=test", COLUMNS="300").split())
    assert set(study.glob(".work/*/**/job.json")) == jobs


SHARED = "variants:\n  a: &shared\n    learner: {learning_rate: 5e-4}\n  b: {<<: *shared, task.density: easy}\n"
SHADOWED = "learner: {learning_rate: 1e-3, width: 8}\nvariants:\n  a: {}\n  b: {learner: {learning_rate: 5e-4}}\n"


@pytest.mark.soak
@pytest.mark.tools
def test_dvc_refuses_an_override_that_would_be_lost_or_spread(tmp_path):
    study = new_study(tmp_path / "study", {})

    def tried(text, *arguments, succeeds=False):
        if text:
            (study / "params.yaml").write_text(text)
            commit(study)
        output = run(study, "dvc", "exp", "run", "resolve", *arguments, succeeds=succeeds)
        run(study, "git", "checkout", "params.yaml")
        return " ".join(output.split())

    assert "YAML anchors" in tried(SHARED, "-S", "variants.a.learner.learning_rate=0.01")
    tried(None, succeeds=True)
    assert "would not reach b" in tried(SHADOWED, "-S", "learner.learning_rate=0.01")
    assert "would not reach b" in tried(None, "--temp", "--set-param=learner.learning_rate=0.01")
    assert "would not reach b" in tried(None, "-S", "learner={learning_rate: 0.01}")
    both = "-S", "learner.learning_rate=0.01", "-S", "variants.b.learner.learning_rate=0.01", "-S", "learner.width=4"
    tried(None, *both, succeeds=True)
    assert yaml_values(study / "results/settings/params.yaml")["variants"]["b"]["learner"]["learning_rate"] == 0.01

    # A queued experiment's command is gone, and its edit is told from its baseline.
    (study / "params.yaml").write_text(SHADOWED.replace("1e-3", "1e-2"))
    output = cli(study, "stage", "resolve", succeeds=False, DVC_EXP_BASELINE_REV="HEAD")
    assert "-S learner.learning_rate would not reach b" in " ".join(output.split())
    assert "would do nothing" in tried("train: {steps: 900, episodes: 9}", "-S", "train.episodes=500")
