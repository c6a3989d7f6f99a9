"""Studies and experiments that share an MLflow store, and a store that is left half written."""

import json
import os
import shutil
import subprocess
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
import psutil
import pytest
from support import TINY, TOY, cli, commit, environment, free_port, new_study, open_store, run, tiny_study, wait_until

import marl_pipeline
from marl_pipeline.core.study import Study
from marl_pipeline.stages import track
from marl_pipeline.tracking.abandoned import close_abandoned_runs
from marl_pipeline.tracking.store import Store, every

pytestmark = pytest.mark.tools


def all_runs(client):
    return client.search_runs(["1", "2"], run_view_type=mlflow.entities.ViewType.ALL)


def held(client):
    models = list(every(client.search_logged_models, ["1"]))
    outputs = [
        output for found in all_runs(client) for output in client.get_run(found.info.run_id).outputs.model_outputs
    ]
    statuses = Counter(str(one.status) for one in (*models, *(found.info for found in all_runs(client))))
    return statuses, len(outputs), len(client.search_model_versions())


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    cli(folder := tiny_study(tmp_path_factory.mktemp("stores"), {"task.name": TOY}, with_store=False), "run")
    return folder


def without_its_store(study, folder):
    return shutil.copytree(study, folder, ignore=shutil.ignore_patterns("mlflow.db*", "mlruns"))


def sweep(folder, changes, *how):
    (new_study(folder, {}) / "params.yaml").write_text(json.dumps(TINY | {"task": {"name": TOY}}))
    run(folder, "dvc", "repro")
    baseline, client = commit(folder), open_store(folder)
    own = {found.info.run_id: found.data.tags for found in all_runs(client)}
    for index, change in enumerate(changes):
        run(folder, "dvc", "exp", "run", "--queue" if index else "--temp", "--name", f"try{index}", "-S", change)
    run(folder, "git", "commit", "--allow-empty", "--message", "Move on")
    run(folder, "dvc", "exp", "run", "--run-all", *how)

    runs = all_runs(client)
    assert {found.info.lifecycle_stage for found in runs} == {"active"}
    assert {found.info.run_id: found.data.tags for found in runs}.items() >= own.items()
    assert client.get_registered_model("merge-default").aliases == {"candidate": 1}
    for index in range(len(changes)):
        its = {found.info.run_name: found for found in runs if found.data.tags.get("dvc_experiment") == f"try{index}"}
        parent, child = its.pop(f"try{index}: default"), its.pop(f"try{index}: default seed 0")
        assert child.data.tags["mlflow.parentRunId"] == parent.info.run_id
        assert {found.data.tags["mlflow.source.git.commit"] for found in (parent, child)} == {baseline}
        metrics = json.loads(
            run(folder, "git", "show", f"refs/exps/{baseline[:2]}/{baseline[2:]}/try{index}:results/metrics.json")
        )
        assert parent.data.metrics["test/episodes"] == metrics["default"]["episodes"]
        assert parent.data.metrics["test/return_mean"] == metrics["default"]["return_mean"]
        assert {found.data.tags["current"] for found in its.values()} == {"true"}


@pytest.mark.drill
def test_dvc_experiments_each_leave_their_own_runs(tmp_path):
    sweep(tmp_path / "study", ["test.episodes=5", "learner.width=16"])  # the first has the workspace's weights


@pytest.mark.soak
def test_a_sweep_of_ten_in_parallel(tmp_path):
    changes = [f"learner.width={width}" for width in range(9, 14)] + [f"test.episodes={n}" for n in range(4, 9)]
    sweep(tmp_path / "study", changes, "--jobs=2")


def test_two_studies_on_one_store_leave_each_other_alone(finished, tmp_path):
    shutil.copy(finished / "mlflow.db", tmp_path)  # spares making the tables
    shared, client = {"MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/mlflow.db"}, open_store(tmp_path)
    first, second = (without_its_store(finished, tmp_path / name) for name in ("first", "second"))
    client.delete_registered_model_tag("merge-default", "study")
    cli(first, "stage", "track", **shared)
    before, alias = all_runs(client), client.get_registered_model("merge-default").aliases
    assert f"belongs to the study at {Study(first, first).address}" in cli(
        second, "run", "--set=test.episodes=9", **shared
    )
    after = {found.info.run_id: found.to_dictionary() for found in all_runs(client)}
    assert [after[found.info.run_id] for found in before] == [found.to_dictionary() for found in before]
    assert len(after) > len(before)
    assert client.get_registered_model("merge-default").aliases == alias


def test_a_studys_earlier_candidates_are_marked_and_kept(finished, tmp_path):
    study = shutil.copytree(finished, tmp_path / "study")

    def rows():
        found = open_store(study).search_runs(["2"])
        return {
            row.info.run_id: (row.data.tags["current"], row.info.run_name.endswith("(superseded)")) for row in found
        }

    first = rows()
    cli(study, "run", "--set=learner.width=16")
    assert {state for key, state in rows().items() if key in first} == {("false", True)}
    cli(study, "run")
    assert {key: state for key, state in rows().items() if state != ("false", True)} == first


def test_each_study_of_a_process_has_its_own_store_whatever_its_folders_name(finished, tmp_path, monkeypatch):
    names, chosen = ["a%20b", "why? #1"], open_store(finished).tracking_uri
    for name in names:
        monkeypatch.chdir(without_its_store(finished, tmp_path / name))
        track.run(Study.here())
        assert len(marl_pipeline.load_policy("models:/merge-default@candidate").act([[0] * 10])) == 1
        assert held(Store(Study.here()).client) == held(mlflow.MlflowClient(*[f"sqlite:///{finished}/mlflow.db"] * 2))
    assert sorted(path.name for path in tmp_path.iterdir()) == names
    assert sorted(tmp_path.rglob("mlflow.db")) == [tmp_path / name / "mlflow.db" for name in names]
    assert (mlflow.get_tracking_uri(), os.environ.get("MLFLOW_TRACKING_URI")) == (chosen, None)


def test_track_finishes_what_a_killed_one_began(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(without_its_store(finished, tmp_path / "study"))
    steps = "create_run log_batch create_logged_model log_model_artifacts log_outputs set_logged_model_tags"
    for step in [*steps.split(), "finalize_logged_model", "create_registered_model", "create_model_version"]:

        def then_stop(*arguments, real=getattr(mlflow.MlflowClient, step), **options):  # noqa: B008
            real(*arguments, **options)
            raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(mlflow.MlflowClient, step, then_stop)
            with suppress(KeyboardInterrupt):
                track.run(Study.here())
    track.run(Study.here())
    assert held(open_store(Path.cwd())) == held(open_store(finished))


@pytest.mark.drill
@pytest.mark.soak
def test_more_than_a_page_of_models_is_logged_once(tmp_path):
    many = {"train": {"episodes": 102, "checkpoint_every": 1}, "select.candidates": 200, "interval_eval.episodes": 1}
    cli(tiny_study(tmp_path, {"task.name": TOY} | many), "run")
    before = held(open_store(tmp_path))
    shutil.rmtree(tmp_path / "mlruns/.receipts")
    assert "1 run to MLflow" in cli(tmp_path, "stage", "track")
    assert held(open_store(tmp_path)) == before
    assert before[1] == 103


@pytest.mark.drill
def test_a_killed_run_is_marked_by_the_next_to_look_but_a_living_one_is_not(finished, tmp_path):
    study = shutil.copytree(finished, tmp_path / "study")
    command = [
        "marl-pipeline",
        "run",
        "--set=train.episodes=1000000",
        "--set=train.checkpoint_every=500",
        "--set=compute.workers=1",
    ]
    client, pipeline = open_store(study), psutil.Popen(command, cwd=study, env=environment())
    try:
        (found,) = wait_until(
            lambda: client.search_runs(["1"], "attributes.status = 'RUNNING' and tags.role = 'training'")
        )
        close_abandoned_runs(Store(Study(study, study)))
        assert client.get_run(found.info.run_id).info.status == "RUNNING"
    finally:
        pipeline.kill()
        pipeline.wait()
    cli(study, "run")
    assert client.get_run(found.info.run_id).info.status == "KILLED"


@pytest.fixture
def postgres():
    if not (programs := sorted(Path("/usr/lib/postgresql").glob("*/bin"))):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    user, port = "postgres" if os.geteuid() == 0 else None, free_port()  # it refuses to run as root
    with TemporaryDirectory() as home:
        shutil.chown(home, user or os.geteuid())

        def call(program, *arguments):
            subprocess.run([programs[-1] / program, "-D", f"{home}/data", *arguments], user=user, cwd=home, check=True)

        call("initdb", "--username=postgres", "--auth=trust", "--no-sync")
        call("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {home} -F")
        try:
            yield f"postgresql+psycopg://postgres@127.0.0.1:{port}/postgres"
        finally:
            call("pg_ctl", "stop", "-m", "immediate")


@pytest.mark.drill
def test_a_postgresql_store(finished, tmp_path, postgres):
    study = without_its_store(finished, tmp_path / "study")
    for _ in range(2):
        cli(study, "stage", "track", MLFLOW_TRACKING_URI=postgres)
    assert held(mlflow.MlflowClient(postgres, postgres)) == held(open_store(finished))
    assert "3 test scenes" in cli(study, "evaluate", "models:/merge-default@candidate", MLFLOW_TRACKING_URI=postgres)
    other_driver = postgres.replace("psycopg", "pg8000")
    assert "psycopg[binary]" in cli(study, "stage", "track", succeeds=False, MLFLOW_TRACKING_URI=other_driver)
    assert not (study / "mlflow.db").exists()
