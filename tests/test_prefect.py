"""The deployment on a real Prefect server."""

import json
import re
import signal
import socket
import subprocess
import sys
import urllib.request
from itertools import pairwise

import pytest
from support import cli, environment, free_port, new_study, run, send, server, still_running, wait_until

from marl_pipeline.core.processes import supervised
from marl_pipeline.core.study import Study
from marl_pipeline.tracking.store import Store

pytestmark = [pytest.mark.tools, pytest.mark.drill]


DIES_ONCE = """import os
from marl_pipeline.tasks.merge.parts import RewardSettings

class Dies(RewardSettings):
    def rewards(self, traffic, published):
        if os.path.exists("armed"):
            os.remove("armed")
            os._exit(9)
        return -published  # with the default's weights, its scores would be cached
"""


class Deployment:
    def __init__(self, study, port, process):
        self.study, self.api, self.process = study, f"http://127.0.0.1:{port}/api", process

    def prefect(self, *arguments, **options):
        return run(self.study, "prefect", *arguments, PREFECT_API_URL=self.api, COLUMNS="200", **options)

    def start(self, overrides, *arguments, flow="train-eval", **options):
        command = "deployment", "run", f"{flow}/default", "-p", f"overrides={json.dumps(overrides)}"
        return re.search(r"UUID: (\S+)", self.prefect(*command, *arguments, **options))[1]

    def ask(self, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.api}/{path}", data, {"Content-Type": "application/json"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
            return json.load(response)

    def tasks(self, flow_run):
        return {
            task["name"]: task for task in self.ask("task_runs/filter", {"flow_runs": {"id": {"any_": [flow_run]}}})
        }

    def state(self, flow_run):
        return self.ask(f"flow_runs/{flow_run}")["state"]


def stages_that_its_settings_rerun(study):
    """With the settings that the results say made them."""
    before = (study / "params.yaml").read_bytes()
    (study / "params.yaml").write_bytes((study / "results/settings/params.yaml").read_bytes())
    try:
        return re.findall(r"Running stage '(.*)'", run(study, "dvc", "repro"))
    finally:
        (study / "params.yaml").write_bytes(before)


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    study, port = new_study(tmp_path_factory.mktemp("prefect") / "study", {"compute.workers": 2}), free_port()
    with server(study, "serve", port) as process:
        yield Deployment(study, port, process)


def test_a_run_gives_what_dvc_repro_would_and_shows_the_test_table(deployment):
    before = (deployment.study / "params.yaml").read_bytes()
    Store(Study(deployment.study, deployment.study)).ui_address.write_text("http://127.0.0.1:5071")
    flow_run, study = deployment.start({"test.episodes": 7}, "--watch"), deployment.study
    assert (study / "params.yaml").read_bytes() == before
    metrics = json.loads((study / "results/metrics.json").read_text())["default"]
    assert metrics["episodes"] == 7
    of_this_run = {"flow_runs": {"id": {"any_": [flow_run]}}}
    artifacts = deployment.ask("artifacts/filter", of_this_run)
    (artifact,) = (one for one in artifacts if one["key"] == "test-results")
    assert [one["data"] for one in artifacts if one["type"] == "progress"] == [100, 100]
    assert sum("http://127.0.0.1:5071/#/experiments/" in str(one["data"]) for one in artifacts) == 3
    assert f"| default | main | 7 | {metrics['return_mean']:.1f} |" in artifact["data"]
    tasks = wait_until(lambda: "summary" in (found := deployment.tasks(flow_run)) and found)
    assert tasks.keys() >= {"resolve", "train", "interval-eval", "select", "test", "plot", "train: default seed 1"}
    assert {task["state_name"] for name, task in tasks.items() if name.startswith("train:")} == {"Completed"}
    names = {task["id"]: name for name, task in tasks.items()}
    edges = {(names[one["id"]], name) for name, task in tasks.items() for one in task["task_inputs"]["upstream"]}
    stages = "resolve", "train", "interval-eval", "select", "test", "plot", "track", "summary"
    assert edges >= {*pairwise(stages), *pairwise(["resolve", *(f"{one}: default seed 1" for one in stages[1:5])])}
    log = "\n".join(
        line["message"] for line in deployment.ask("logs/filter", {"logs": {"flow_run_id": {"any_": [flow_run]}}})
    )
    assert "train: 2 runs" in log
    assert not re.search("already finished|cached|git add|dvc push", log)
    best = json.loads((study / "results/select/selection.json").read_text())["default"]["best"]
    assert f"The pick of default is seed {best['run_seed']}, checkpoint {best['checkpoint']}" in artifact["data"]
    assert "results/plot/report.html" in artifact["data"]

    assert stages_that_its_settings_rerun(study) == ["resolve", "track"]


@pytest.mark.soak
def test_a_runs_overrides_do_not_reach_the_next_run(deployment):
    study = deployment.study
    deployment.start({"test.episodes": 7}, "--watch")
    deployment.start({}, "--watch")
    assert json.loads((study / "results/metrics.json").read_text())["default"]["episodes"] == 20
    lock = (study / "dvc.lock").read_bytes()
    assert re.findall(r"Running stage '(.*)'", run(study, "dvc", "repro")) == ["resolve", "track"]
    assert (study / "dvc.lock").read_bytes() == lock


@pytest.mark.soak
def test_tune_and_decide_are_flows_and_dvc_has_nothing_left_to_do(deployment):
    study, before = deployment.study, (deployment.study / "params.yaml").read_bytes()
    search = {"trials": 2, "prune": False, "recheck": 0, "space": {"learner.clip": [0.1, 0.3]}}
    rounds = {"baseline": "random", "metrics": ["return"], "max_seeds": 3}
    tasks = deployment.tasks(deployment.start({"tune": search}, "--watch", flow="tune"))
    assert tasks["train: default trial 1 seed 1000000"]["state_name"] == "Completed"
    assert (study / "results/tune/trials.csv").is_file()
    flow_run = deployment.start({"compare": rounds}, "--watch", flow="decide")
    assert json.loads((study / "results/metrics.json").read_text())["default"]["seeds"] == 3
    artifacts = deployment.ask("artifacts/filter", {"flow_runs": {"id": {"any_": [flow_run]}}})
    assert "| default | random | Return | 3 |" in next(one["data"] for one in artifacts if one["key"] == "verdicts")
    assert (study / "params.yaml").read_bytes() == before
    assert stages_that_its_settings_rerun(study) == ["resolve", "track"]


@pytest.mark.soak
def test_each_run_shows_as_cached_retried_or_failed(deployment):
    deployment.start({}, "--watch")
    (deployment.study / "dies.py").write_text(DIES_ONCE)
    (deployment.study / "armed").touch()
    variants = {"default": {}, "unlucky": {"task.reward.name": "dies.py:Dies", "train.seeds": [0]}}
    variants["lost"] = {"learner.learning_rate": 1e30, "train": {"seeds": [0], "allow_failed": True}}
    tasks = deployment.tasks(deployment.start({"variants": variants}, "--watch"))
    assert tasks["train: default seed 0"]["state_name"] == "Cached"
    assert tasks["train"]["state_name"] == "Completed"
    assert tasks["train: unlucky seed 0"]["state_name"] == "Completed"
    of_the_task = {"logs": {"task_run_id": {"any_": [tasks["train: unlucky seed 0"]["id"]]}}}
    assert any("lost its worker" in line["message"] for line in deployment.ask("logs/filter", of_the_task))
    assert tasks["train: lost seed 0"]["state_name"] == "Failed"
    assert tasks["test: unlucky seed 0"]["state_name"] == "Completed"


def test_usage_reporting_is_off(deployment):
    assert deployment.ask("admin/settings")["server"]["analytics_enabled"] is False


def test_a_misspelt_override_fails_the_run_and_leaves_the_file_alone(deployment):
    before = (deployment.study / "params.yaml").read_bytes()
    flow_run = deployment.start({"test.episods": 7}, "--watch", succeeds=False)
    assert "Did you mean test.episodes?" in deployment.state(flow_run)["message"]
    assert (deployment.study / "params.yaml").read_bytes() == before


@pytest.mark.soak
def test_a_failed_stage_fails_the_run(deployment):
    before = (deployment.study / "params.yaml").read_bytes()
    state = deployment.state(deployment.start({"learner.learning_rate": 1e30}, "--watch", succeeds=False))
    assert (deployment.study / "params.yaml").read_bytes() == before
    assert state["type"] == "FAILED"
    assert "The stage train failed" in state["message"]
    assert "diverged" in state["message"]


@pytest.mark.soak
def test_cancelling_leaves_no_process_behind(deployment):
    idle = set(deployment.process.children(recursive=True))
    runs_before = set(deployment.study.glob(".work/runs/*"))
    overrides = {"train.episodes": 500_000, "train.checkpoint_every": 1000}
    flow_run = deployment.start(overrides)
    wait_until(lambda: {path.parent for path in deployment.study.glob(".work/runs/*/progress.json")} - runs_before)
    working = set(deployment.process.children(recursive=True)) - idle
    assert len(working) >= 4  # the flow, DVC, the stage and its workers
    deployment.prefect("flow-run", "cancel", flow_run)
    wait_until(lambda: deployment.state(flow_run)["type"] == "CANCELLED")
    wait_until(lambda: not still_running(working), 30)


@pytest.mark.soak
def test_a_run_that_is_killed_goes_on_in_the_next(deployment):
    idle, runs_before = set(deployment.process.children(recursive=True)), set(deployment.study.glob(".work/runs/*"))
    overrides = {
        "train.seeds": [5],
        "train.episodes": 1500,
        "train.checkpoint_every": 300,
    }
    deployment.start(overrides)
    wait_until(
        lambda: {path.parents[1] for path in deployment.study.glob(".work/runs/*/snapshots/*00.state")} - runs_before
    )
    send(set(deployment.process.children(recursive=True)) - idle, signal.SIGKILL)
    of_the_next = {"logs": {"flow_run_id": {"any_": [deployment.start(overrides, "--watch")]}}}
    assert any("going on from checkpoint" in line["message"] for line in deployment.ask("logs/filter", of_the_next))


@pytest.mark.soak
def test_a_second_study_on_the_server_gets_a_name_of_its_own_and_no_run_lands_in_the_wrong_one(deployment, tmp_path):
    first, second = deployment.study, new_study(tmp_path / "second", {})
    before = {study: (study / "params.yaml").read_bytes() for study in (first, second)}
    options = {"cwd": second, "env": environment(PREFECT_API_URL=deployment.api), "stdout": subprocess.PIPE}
    with supervised([sys.executable, "-u", "flows/train_eval.py"], **options) as runner:
        name = re.search(r"This one is (\S+)\.", runner.stdout.readline())[1]
        wait_until(lambda: len(deployment.ask("deployments/filter", {})) == 6)  # three flows for each study
        meant = deployment.ask("deployments/name/train-eval/default")["parameters"]["study"]
        assert meant.endswith(str(first))

        change = "--watch", "-p", 'overrides={"plot.dpi": 71}'
        output = deployment.prefect("deployment", "run", name, *change, "-p", f"study={meant}", succeeds=False)
        assert "Nothing was changed" in deployment.state(re.search(r"UUID: (\S+)", output)[1])["message"]
        assert {study: (study / "params.yaml").read_bytes() for study in before} == before
        deployment.prefect("deployment", "run", name, *change[1:])
        wait_until(
            lambda: (used := second / "results/settings/params.yaml").is_file() and "dpi: 71" in used.read_text()
        )
    assert (first / "params.yaml").read_bytes() == before[first]


def test_a_port_in_use_is_refused(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} is in use" in cli(new_study(tmp_path, {}), "serve", "--port", port, succeeds=False)
