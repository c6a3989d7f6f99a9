"""A real Ray cluster of two nodes, on loopback."""

import json
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from support import (
    TOY,
    cli,
    contents,
    environment,
    free_port,
    of_each,
    run,
    send,
    sockets_of,
    still_running,
    wait_until,
)

from marl_pipeline.config.experiment import load_experiment
from marl_pipeline.stages.resolve import stage_inputs

pytestmark = [pytest.mark.tools, pytest.mark.drill]
PARAMS = {
    "task": {"name": "mine/toy.py:ToyTask"},
    "learner": {"parallel_scenes": 8, "rollout_steps": 2, "minibatches": 1},
    "train": {"seeds": [0, 1], "episodes": 10_500, "checkpoint_every": 1500, "monitor_episodes": 2},
    "interval_eval": {"episodes": 4},
    "select": {"episodes": 4, "candidates": 1},
    "test": {"episodes": 4},
    "plot": {"formats": []},
    "variants": {"short": {"train": {"seeds": 7, "episodes": 40}}, "long": {}},
}


def new_study(folder):
    (folder / "mine").mkdir(parents=True)
    shutil.copy(TOY.rpartition(":")[0], folder / "mine/toy.py")
    (folder / "params.yaml").write_text(json.dumps(PARAMS))
    return folder


def tree(process):
    return [process, *process.children(recursive=True)] if still_running([process]) else []


TWO_NODES = """
import json, sys
from ray.cluster_utils import Cluster
node = {"num_cpus": 1, "object_store_memory": 100_000_000}
cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
second = cluster.add_node(**node)
print(json.dumps([cluster.address, [one.process.pid for (one,) in second.all_processes.values()]]), flush=True)
sys.stdin.read()
"""


@pytest.fixture
def cluster():
    """The address, the environment that joins it, and the second node's processes."""
    home = Path(tempfile.mkdtemp())  # a short path, for Ray's sockets
    # Without this file, Ray's head asks the cloud providers' metadata addresses where it runs.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    settings = {"HOME": str(home), "RAY_TMPDIR": str(home), "RAY_USAGE_STATS_ENABLED": "0"}
    settings |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_health_check_period_ms": "500"}  # the first: loopback
    settings |= {"RAY_worker_niceness": "0"}  # by default they would starve beside the other tests
    run(home, "ray", "get-auth-token", "--generate", **settings)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    starter = psutil.Popen([sys.executable, "-c", TWO_NODES], cwd=home, env=environment(**settings), **pipes)
    try:
        address, second = json.loads(starter.stdout.readline())
        ends = [end for found in sockets_of(tree(starter)) for end in (found.laddr, found.raddr)]
        assert {end.ip.removeprefix("::ffff:") for end in ends if end} == {"127.0.0.1"}
        yield address, settings, [psutil.Process(pid) for pid in second]
    finally:
        send(tree(starter), signal.SIGKILL)
        shutil.rmtree(home, ignore_errors=True)


def test_a_cluster_that_loses_a_node_gives_the_same_bytes(cluster, tmp_path):
    address, settings, second_node = cluster
    remote, local = new_study(tmp_path / "remote"), new_study(tmp_path / "local")
    command, options = (
        ["marl-pipeline", "run", f"--set=compute.ray={address}"],
        {"stderr": subprocess.STDOUT, "text": True},
    )
    with subprocess.Popen(
        command, cwd=remote, env=environment(**settings), stdout=subprocess.PIPE, **options
    ) as pipeline:

        def both_long_runs_are_under_way():
            saved = {file.parents[1] for file in remote.glob(".work/runs/*/snapshots/*500.state")}
            return len(saved) == 2 or pipeline.poll() is not None

        wait_until(both_long_runs_are_under_way)
        doomed = [member for process in second_node for member in tree(process)]
        places = of_each(doomed, lambda member: (member.cwd(), str(member.cmdline())))
        working_in = [folder for folder, command in places if "run_on_node" in command]
        send(doomed, signal.SIGKILL)
        output = pipeline.communicate(timeout=600)[0]
    assert pipeline.returncode == 0, output
    assert len(working_in) == 1
    assert not working_in[0].startswith(str(tmp_path))
    assert output.count("goes on elsewhere") == 1
    assert "going on from checkpoint" in output
    assert output.count("short seed 7  finished") == 1

    cli(local, "run")
    ours, theirs = contents(remote / "results"), contents(local / "results")
    assert {name for name in ours | theirs if ours.get(name) != theirs.get(name)} == {"settings/context.json"}


def test_a_cluster_that_is_not_there_is_an_error(tmp_path):
    output = cli(new_study(tmp_path), "run", f"--set=compute.ray=127.0.0.1:{free_port()}", succeeds=False)
    assert "no cluster answers at 127.0.0.1" in output


def test_a_job_on_the_cluster_uses_the_gpu_that_ray_shows_it():
    training = stage_inputs(load_experiment(None, {"compute.device": "cuda:1"}))[1]
    assert [training.jobs(on_ray)[0].device for on_ray in (True, False)] == ["cuda", "cuda:1"]
