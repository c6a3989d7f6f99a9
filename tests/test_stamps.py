"""An upgrade that changes no behaviour keeps every key, and an edit that may change any never does."""

import json
import shutil
import sys

import pytest
from support import REPOSITORY, plan, run, yaml_values

from benchmarks.stamp import __main__ as stamping
from marl_pipeline.jobs import components
from marl_pipeline.jobs.components import COMPONENTS, OurCode, keyed
from marl_pipeline.jobs.dependencies import Reader
from marl_pipeline.jobs.training import run_key, training_dependencies
from marl_pipeline.learners.settings import LEARNERS
from marl_pipeline.tasks.merge.settings.task import MergeTask

NO_CACHES = shutil.ignore_patterns("__pycache__")


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Changes a copy of the package, from which keys are then worked out."""
    package = shutil.copytree(REPOSITORY / "marl_pipeline", tmp_path / "marl_pipeline", ignore=NO_CACHES)
    monkeypatch.setattr(components, "ROOT", tmp_path)
    monkeypatch.setattr(components, "STAMPS", package / "stamps.json")

    def replace(file, old, new):
        text = (package / file).read_text()
        assert old in text
        (package / file).write_text(text.replace(old, new, 1))

    return replace


def key(**overrides):
    the_plan = plan(**overrides)
    return run_key(the_plan, training_dependencies(Reader(), the_plan))


def roles(**overrides):
    digests = training_dependencies(Reader(), plan(**overrides)).digests
    return {role.removeprefix("marl-pipeline's ") for role in digests if role.startswith("marl-pipeline's ")}


def test_a_key_holds_only_the_components_that_its_job_uses():
    usual = {"training loop", "learner mappo", "encoder attention", "merge task", "backend compiled"}
    assert roles() == usual
    assert roles(task__backend="sumo") ^ usual == {"backend compiled", "backend sumo"}
    assert roles(task__supervisor="joint") - usual == {"supervisors joint and priority"}
    assert roles(learner__encoder="flat") ^ usual == {"encoder flat", "encoder attention"}
    assert roles(task__name="CartPole-v1") == {"training loop", "learner mappo", "encoder flat", "outside task"}
    assert roles(task__reward=f"{REPOSITORY}/examples/reward.py:Comfort") == usual


@pytest.mark.parametrize("learner", LEARNERS)
def test_all_of_a_built_in_learner_is_stamped(learner):
    found = roles(learner__name=learner, task__control="continuous" if learner == "masac" else "discrete")
    assert "code" not in found
    assert sum(role.startswith("learner") for role in found) == 1


def test_every_component_has_probes():
    probes = yaml_values(REPOSITORY / "benchmarks/stamp/probes/probes.yaml")["probes"]
    assert [name for name in probes if probes[name]] == list(COMPONENTS)


@pytest.mark.parametrize(
    ("file", "old", "new", "retrains"),
    [
        ("training/trainer.py", "Training diverged after", "It diverged after", False),
        ("tasks/merge/settings/metrics.py", '"Speed", "m/s"', '"Pace", "m s-1"', False),
        ("tasks/merge/settings/description.py", "no supervisor", "unsupervised", False),
        ("tasks/merge/supervision.py", "sees the true state", "sees all", False),
        ("tasks/merge/backends/sumo/backend.py", "1000", "999", False),
        ("learners/madqn.py", ".argmax", ".argmin", False),
        ("tasks/merge/settings/metrics.py", 'per=("ramp_cavs",)', 'per=("cavs",)', True),
        ("tasks/merge/humans/published.py", "6.0", "6.5", True),
        ("learners/mappo.py", "torch.minimum", "torch.maximum", True),
    ],
)
def test_without_a_stamp_only_an_edit_to_what_computes_retrains(edit, file, old, new, retrains):
    before = key()
    edit(file, old, new)
    assert (key() != before) == retrains


def test_a_stamp_holds_only_for_the_source_that_it_names(edit):
    before, stamps = key(), json.loads(components.STAMPS.read_text())
    version = training_dependencies(Reader(), plan()).digests["marl-pipeline's learner mappo"]
    edit("learners/mappo.py", "torch.minimum", "torch.min")
    stamps["components"]["learner mappo"] = {"source": OurCode().source("learner mappo"), "version": version}
    components.STAMPS.write_text(json.dumps(stamps))
    assert key() == before
    edit("learners/mappo.py", "torch.min(", "torch.max(")
    assert key() != before


def test_code_that_a_plug_in_imports_from_no_component_counts_as_it_is_written(edit, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from marl_pipeline.merge import RewardSettings\nimport marl_pipeline.stats.intervals\n"
        "class Mine(RewardSettings): ..."
    )
    before = key(task__reward=f"{tmp_path}/mine.py:Mine")
    edit("stats/intervals.py", "import", "import os\nimport")
    assert key(task__reward=f"{tmp_path}/mine.py:Mine") != before


def test_a_new_key_leaves_the_key_of_a_job_alone_and_a_new_default_does_not():
    table = stamping.first_defaults({})
    assert keyed(MergeTask(), table) == {"name": "merge"}
    assert keyed(MergeTask(inflow={}, road={"merge": 150}), table) == {
        "name": "merge",
        "inflow": {},
        "road": {"merge": 150},
    }
    earlier = stamping.first_defaults({"MergeTask": {"density": "easy"}})
    assert keyed(MergeTask(), earlier) == {"name": "merge", "density": "hard"}
    assert keyed(MergeTask(density="easy"), earlier) == {"name": "merge"}


@pytest.mark.soak
def test_stamping_keeps_a_version_only_while_the_probes_agree(tmp_path):
    for folder in ("marl_pipeline", "benchmarks"):
        shutil.copytree(REPOSITORY / folder, tmp_path / folder, ignore=NO_CACHES)

    def stamp(*flags, **options):
        return run(tmp_path, sys.executable, "-m", "benchmarks.stamp", *flags, PYTHONPATH=str(tmp_path), **options)

    def versions():
        stamps = json.loads((tmp_path / "marl_pipeline/stamps.json").read_text())
        return {name: one["version"] for name, one in stamps["components"].items()}

    run(tmp_path, "git", "init")
    run(tmp_path, "git", "commit", "--allow-empty", "--message", "Start")
    stamp()
    run(tmp_path, "git", "add", "--all")
    run(tmp_path, "git", "commit", "--message", "Stamp")
    before = versions()
    for name, old, new in [("kfac", "import torch", "import os\nimport torch"), ("madqn", ".argmax", ".argmin")]:
        (file := tmp_path / f"marl_pipeline/learners/{name}.py").write_text(file.read_text().replace(old, new))
    assert "out of date for: learner maacktr, learner madqn" in stamp("--check", succeeds=False)
    assert "learner maacktr: behaves as before" in stamp("--new", "learner masac")
    changed = {name for name in before if versions()[name] != before[name]}
    assert changed == {"learner madqn", "learner qmix", "learner masac"}  # qmix builds on madqn
    stamp("--check")
