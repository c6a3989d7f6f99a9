"""What the repository keeps of its own study: the results page, its summaries, and the shipped policies."""

import json
import re
import shutil

import numpy as np
import pytest
from support import EXAMPLES

import marl_pipeline
from benchmarks.study import shipped
from benchmarks.study.summary import EXPERIMENTS, Summary
from benchmarks.study.tables import PAGE, TABLES, filled
from marl_pipeline import pretrained
from marl_pipeline.config.experiment import load_experiment
from marl_pipeline.core.tables import read_table
from marl_pipeline.policies.card import read_card
from marl_pipeline.policies.scoring import scoring_of
from marl_pipeline.tasks.settings import task_from


@pytest.mark.soak
def test_the_pages_tables_follow_from_the_summaries():
    page = PAGE.read_text()
    assert sorted(re.findall(r"<!-- table (\w+) -->", page)) == sorted(TABLES)
    assert filled(page) == page


@pytest.mark.drill
@pytest.mark.parametrize("name", [name for name in EXPERIMENTS if name != "default"])  # people rerun and edit that one
def test_a_summary_agrees_with_its_experiments_settings_and_metrics(name, monkeypatch):
    monkeypatch.chdir(EXPERIMENTS[name])
    summary, variants = Summary(name), load_experiment(EXPERIMENTS[name] / "params.yaml").variants
    metrics = json.loads((summary.results / "metrics.json").read_text())
    assert summary.variants == list(metrics) == list(variants)
    for variant, figures in metrics.items():
        returns, recipe = summary.returns(variant), variants[variant].recipe
        assert sorted(returns.index) == sorted(recipe.train.seeds)
        assert list(map(int, returns.columns)) == list(variants[variant].test_conditions[0].scenes)
        assert returns.to_numpy().mean() == pytest.approx(figures["return_mean"], abs=1e-3)
        assert summary.figures(variant)["collision_rate"] == pytest.approx(figures["collision_rate"], abs=1e-5)


@pytest.mark.drill
@pytest.mark.parametrize("name", pretrained.NAMES)
def test_a_shipped_policy_repeats_its_logged_test_returns(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = marl_pipeline.evaluate(name, {"test.episodes": 64})
    logged = read_table(shipped.FIRST_RETURNS).query("policy == @name")["return"]
    # Another CPU's rounding can tip a close decision, and so change the odd episode.
    assert np.isclose(rows["return"], logged, atol=0.006).mean() > 0.9
    supervisors = {
        "best": "joint 8+40",
        "expert": "joint 8+40",
        "smooth": "joint 12+40",
        "robust": "envelope",
        "motorway": "envelope",
    }
    assert set(rows["supervisor"]) == {supervisors[name.partition("-")[0]]}
    assert set(rows["density"]) == {name.partition("-")[2] or "inflow"}


@pytest.mark.parametrize("name", pretrained.NAMES)
def test_a_shipped_policys_settings_file_trains_and_scores_as_it_was_trained_and_scored(name):
    variant = load_experiment(EXAMPLES / "shipped" / f"{pretrained.SHIPPED[name]}.yaml").variants[name]
    origin, plan = read_card(pretrained.locate(name)).origin, variant.plans[0]
    assert task_from(scoring_of(pretrained.locate(name)).settings) == variant.select_condition.task
    assert task_from(origin["task"]) == plan.task
    trained = {key: value for key, value in origin["learner"].items() if key != "preset"}  # which only fills keys in
    assert {key: plan.learner.plain()[key] for key in trained} == trained
    assert origin["run_seed"] in variant.recipe.train.seeds
    assert origin["checkpoint"] in plan.checkpoints


def test_a_folder_of_ones_own_comes_before_a_shipped_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    weights = marl_pipeline.load_policy("best-hard").head.weight
    shutil.copytree(pretrained.locate("best-easy"), "best-hard")
    assert read_card(pretrained.locate("best-hard")).origin["task"]["density"] == "easy"
    assert not marl_pipeline.load_policy("best-hard").head.weight.equal(weights)
