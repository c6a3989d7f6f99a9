"""The real DVC, with the repository's own dvc.yaml."""

import json
import re
import shutil

import pytest
from support import commit, contents, new_study, run

from marl_pipeline.config.experiment import write_overrides

pytestmark = [pytest.mark.tools, pytest.mark.drill]


def stages_run(output):
    return set(re.findall(r"Running stage '(?:.*:)?([\w-]+)'", output)) - {"resolve", "track"}


def test_a_study_under_dvc(tmp_path):
    study = new_study(tmp_path / "study", {})
    run(study, "dvc", "remote", "add", "--default", "shelf", tmp_path / "shelf")
    assert stages_run(run(study, "dvc", "repro")) == {"train", "interval-eval", "select", "test", "plot"}
    again = run(study, "dvc", "repro")
    assert stages_run(again) == set()
    assert "MLflow is up to date" in again

    metrics = json.loads((study / "results/metrics.json").read_text())
    shown = json.loads(run(study, "dvc", "metrics", "show", "--json"))
    assert shown[""]["data"]["results/metrics.json"]["data"] == metrics
    assert list(shown[""]["data"]["results/validation.json"]["data"]["default"]) == ["val_return", "val_collision_rate"]
    run(study, "dvc", "plots", "show")
    assert '"field": "variant"' in (study / "dvc_plots/index.html").read_text()

    first_commit, first_results = commit(study), contents(study / "results")
    assert [name for name in run(study, "git", "ls-files").split() if "results" in name] == [
        "results/metrics.json",
        "results/validation.json",
    ]
    run(study, "dvc", "push")

    write_overrides(study / "params.yaml", {"plot.dpi": 70})
    assert stages_run(run(study, "dvc", "repro")) == {"plot"}
    assert re.search(r"plot\.dpi +200 +70", run(study, "dvc", "params", "diff"))

    changes = ["-S", "interval_eval.episodes=5", "-S", "select.rule=last", "-S", "test.episodes=9"]
    assert stages_run(run(study, "dvc", "exp", "run", *changes)) == {"interval-eval", "select", "test", "plot"}
    assert json.loads((study / "results/metrics.json").read_text())["default"]["episodes"] == 9
    assert contents(study / "results")["interval_eval/episodes.csv"] != first_results["interval_eval/episodes.csv"]
    commit(study)

    shutil.rmtree(study / ".dvc/cache")
    run(study, "git", "checkout", "--quiet", first_commit)
    run(study, "dvc", "pull", "--force")
    assert contents(study / "results") == first_results


@pytest.mark.soak
def test_an_experiment_keeps_its_own_results_and_shares_finished_runs_and_the_store(tmp_path):
    run(study := new_study(tmp_path / "study", {}), "dvc", "repro")
    first_results = contents(study / "results")
    (experiment := study / "experiments/more").mkdir(parents=True)
    shutil.copy(study / "dvc.yaml", experiment)
    shutil.copy(study / "params.yaml", experiment)
    write_overrides(experiment / "params.yaml", {"experiment": "more", "train.seeds": [0, 1, 2]})
    assert "3 runs, 2 already finished" in run(study, "dvc", "repro", "experiments/more/dvc.yaml")
    assert json.loads((experiment / "results/metrics.json").read_text())["default"]["seeds"] == 3
    assert contents(study / "results") == first_results
    assert (experiment / "dvc.lock").is_file()
    assert not (experiment / "mlflow.db").exists()
