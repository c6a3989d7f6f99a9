"""A real MLflow store, server and UI."""

import json
import re
import shutil
import subprocess

import mlflow
import numpy as np
import psutil
import pytest
from support import (
    AWKWARD_NAME,
    cli,
    contents,
    environment,
    free_port,
    new_study,
    open_store,
    plan,
    run,
    server,
    wait_until,
)

from marl_pipeline import load_policy
from marl_pipeline.core.study import Study
from marl_pipeline.core.tables import read_table
from marl_pipeline.tracking.runs import TrackedRun
from marl_pipeline.tracking.store import Store

pytestmark = pytest.mark.tools


def runs_by_name(client):
    experiment = client.get_experiment_by_name("merge")
    return (
        {
            found.info.run_name: found
            for found in client.search_runs([experiment.experiment_id], "tags.role = 'training'")
        }
        if experiment
        else {}
    )


def history(client, found, name):
    return sorted((point.step, point.value) for point in client.get_metric_history(found.info.run_id, name))


def selection(folder):
    return json.loads((folder / "results/select/selection.json").read_text())


def test_each_training_run_has_one_run_with_its_parameters_curves_and_commit(study):
    client = open_store(study)
    runs = runs_by_name(client)
    assert sorted(runs) == sorted(f"{name} seed {seed}" for name in ("007", AWKWARD_NAME) for seed in range(3))
    found = runs["007 seed 1"]
    assert found.info.status == "FINISHED"
    parent = client.get_run(found.data.tags["mlflow.parentRunId"])
    headline = json.loads((study / "results/metrics.json").read_text())["007"]
    assert (parent.info.run_name, parent.data.metrics["test/return_mean"]) == ("007", headline["return_mean"])
    assert (found.data.params["task.density"], found.data.params["train.episodes"]) == ("easy", "120")
    assert found.data.tags["mlflow.source.git.commit"] == run(study, "git", "rev-parse", "HEAD").strip()

    mine = "variant == '007' and run_seed == 1"
    curve = read_table(study / "results/interval_eval/curves.csv").query(mine)
    assert history(client, found, "interval_eval/return_mean") == list(
        zip(curve["checkpoint"], curve["return_mean"], strict=True)
    )
    episodes = read_table(study / "results/train/007/seed-1/episodes.csv")
    assert history(client, found, "train/return") == list(zip(episodes["episode"], episodes["return"], strict=True))
    assert (
        found.data.metrics["test/return_mean"]
        == read_table(study / "results/test/policies.csv").query(mine)["return_mean"].iloc[0]
    )


def test_seeds_share_a_parent_whatever_is_monitored_and_get_a_new_one_if_it_is_deleted(tmp_path):
    store = Store(Study(tmp_path, tmp_path))

    def parent_of(seed, **overrides):
        tracked = TrackedRun(store, "merge", "one", f"key {seed}", plan(train__seeds=[seed], **overrides))
        return store.client.get_run(tracked.id).data.tags["mlflow.parentRunId"]

    first = parent_of(0)
    assert parent_of(0, train__monitor_episodes=7) == parent_of(1, train__monitor_episodes=7) == first
    assert parent_of(2, learner__width=8) != first
    store.client.delete_run(first)
    assert parent_of(0) == parent_of(1) != first


def test_candidates_are_models_with_their_own_validation_scores(study):
    client = open_store(study)
    order = [{"field_name": "metrics.validation/return_mean", "ascending": False}]
    models = client.search_logged_models([client.get_experiment_by_name("merge").experiment_id], order_by=order)
    logged = [
        (m.tags["pin"], {metric.key: metric.value for metric in m.metrics}["validation/return_mean"]) for m in models
    ]
    candidates = [c for record in selection(study).values() for chosen in record["runs"] for c in chosen["candidates"]]
    assert sorted(logged) == sorted((c["pin"], c["validation"]["return_mean"]) for c in candidates)
    assert [score for _, score in logged] == sorted((score for _, score in logged), reverse=True)


def assert_same_policy(address, folder):
    random = np.random.default_rng(0)
    inputs = {"observations": random.normal(size=(200, 25)).astype(np.float32), "legal": random.random((200, 5)) < 0.7}
    inputs["legal"][:, 1] = True
    assert np.array_equal(mlflow.pyfunc.load_model(address).predict(inputs), load_policy(folder).act(**inputs))


def test_the_selected_policy_is_the_candidate(study):
    assert len(open_store(study).search_registered_models()) == 2
    assert_same_policy("models:/merge-007@candidate", study / "results/select/best/007")


@pytest.mark.drill
def test_the_store_is_rebuilt_from_the_files_and_repeating_adds_nothing(study, study_copy):
    def summary(folder):
        client = open_store(folder)
        runs = runs_by_name(client)
        curves = {
            name: {key: history(client, found, key) for key in found.data.metrics} for name, found in runs.items()
        }
        return curves, len(client.search_model_versions())

    for _ in range(2):
        assert "6 runs to MLflow" in cli(study_copy, "stage", "track")
        open_store(study_copy)
        assert_same_policy("models:/merge-007@candidate", study_copy / "results/select/best/007")
        shutil.rmtree(study_copy / "mlruns")
    assert summary(study_copy) == summary(study)


@pytest.mark.drill
def test_any_tracking_uri_takes_the_results(study_copy, tmp_path):
    (elsewhere := tmp_path / "server").mkdir()
    open_store(elsewhere)
    port = free_port()
    with server(elsewhere, "ui", port):
        remote = {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{port}"}
        cli(study_copy, "stage", "track", **remote)
        assert "Return" in cli(study_copy, "evaluate", "models:/merge-007@candidate", "--seeds", "0", **remote)
    assert len(runs_by_name(open_store(elsewhere))) == 6
    assert not (study_copy / "mlflow.db").exists()


@pytest.mark.drill
def test_training_shows_in_mlflow_while_it_runs(tmp_path):
    new_study(
        tmp_path, {"compute.workers": 1, "train.seeds": [0], "train.episodes": 500_000, "train.checkpoint_every": 100}
    )
    client = open_store(tmp_path)
    pipeline = psutil.Popen(["marl-pipeline", "run"], cwd=tmp_path, env=environment(), stdout=subprocess.DEVNULL)
    try:
        found = wait_until(lambda: runs_by_name(client))["default seed 0"]
        wait_until(lambda: len(history(client, found, "monitor/return_mean")) >= 3)
        assert client.get_run(found.info.run_id).info.status == "RUNNING"
    finally:
        pipeline.terminate()
        pipeline.wait(60)
    assert client.get_run(found.info.run_id).info.status == "KILLED"


@pytest.mark.drill
def test_picking_a_champion_in_the_ui_and_pinning_it(study_copy, browser):
    cli(study_copy, "stage", "track")
    record = selection(study_copy)["007"]
    other_run = next(chosen for chosen in record["runs"] if chosen["run_seed"] != record["best"]["run_seed"])
    seed, wanted = (
        other_run["run_seed"],
        next(c for c in other_run["candidates"] if c["checkpoint"] != other_run["checkpoint"]),
    )
    folder, port = study_copy / f"results/train/007/seed-{seed}/checkpoints/{wanted['checkpoint']:06d}", free_port()
    champion = "models:/merge-007@champion"

    with server(study_copy, "ui", port):
        returns = {
            f"{name} seed {chosen['run_seed']} at {candidate['checkpoint']}": candidate["validation"]["return_mean"]
            for name, of_variant in selection(study_copy).items()
            for chosen in of_variant["runs"]
            for candidate in chosen["candidates"]
        }
        pick_in_the_ui(browser.new_page(), port, f"007 seed {seed} at {wanted['checkpoint']}", returns)
    open_store(study_copy)
    assert_same_policy(champion, folder)
    for command in ("evaluate", "replay"):
        assert f"(seed {seed}, checkpoint {wanted['checkpoint']})" in cli(study_copy, command, champion)

    assert wanted["pin"] in cli(study_copy, "pin", champion)
    rebuilt = shutil.copytree(
        study_copy, study_copy.with_name("rebuilt"), ignore=shutil.ignore_patterns("mlflow.db*", "mlruns")
    )
    cli(rebuilt, "stage", "resolve", "select", "test", "track")
    assert contents(rebuilt / "results/select/best/007") == contents(folder)
    open_store(rebuilt)
    assert_same_policy(champion, folder)

    params = rebuilt / "params.yaml"
    params.write_text(params.read_text().replace(wanted["pin"][-12:], "0" * 12))
    assert "Pick again" in cli(rebuilt, "stage", "resolve", "select", succeeds=False)


def pick_in_the_ui(page, port, candidate, returns):
    """The steps of docs/mlflow.md. `returns` has each candidate's validation return, by the name of its row."""
    best_first = sorted(returns.values(), reverse=True)
    page.context.set_default_timeout(90_000)
    page.set_viewport_size({"width": 2400, "height": 1400})
    page.goto(f"http://127.0.0.1:{port}/#/experiments")
    page.get_by_role("button", name="Model training").click()
    page.get_by_role("link", name="merge candidates").click()
    page.get_by_role("button", name="Sort: Created").click()
    with page.expect_response(lambda reply: "runs/search" in reply.url and "return_mean" in reply.request.post_data):
        page.get_by_role("menuitemcheckbox", name="validation/return_mean").click()
    page.keyboard.press("Escape")
    links = page.get_by_role("link", name=re.compile(r" seed \d+ at "))
    top_down = "links => links.map(link => [link.getBoundingClientRect().y, link.textContent])"
    wait_until(lambda: [returns[name] for _, name in sorted(links.evaluate_all(top_down))] == best_first, 60)

    page.get_by_role("link", name=candidate, exact=True).click()
    with page.expect_popup() as new_tab:
        page.get_by_role("link", name="Open the model").click()
    page = new_tab.value
    page.get_by_role("button", name="Register model").click()
    page.get_by_role("dialog").get_by_role("combobox").click()
    page.get_by_title("merge-007").last.click()
    with page.expect_response("**/model-versions/create"):
        page.get_by_role("dialog").get_by_role("button", name="Register").click()

    page.goto(f"http://127.0.0.1:{port}/#/models/merge-007")
    page.get_by_role("row", name="Version 2").get_by_role("button", name="Add").last.click()
    page.get_by_role("dialog").get_by_role("combobox").fill("champion")
    page.keyboard.press("Enter")
    page.get_by_role("heading", name="Add/Edit alias").click()
    with page.expect_response("**/registered-models/alias"):
        page.get_by_role("button", name="Save aliases").click()
    page.reload()
    page.get_by_role("row", name="Version 2").get_by_text("champion").wait_for()
