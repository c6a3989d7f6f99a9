"""A real Ray cluster of two nodes, on loopback."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest
from support import TOY, cli, contents, environment, free_port, run, still_running, wait_until

pytestmark = pytest.mark.tools
PARAMS = {
    "task": {"name": "mine/toy.py:ToyTask"},
    "learner": {"parallel_scenes": 8, "rollout_steps": 2, "minibatches": 1},
    "train": {"seeds": [0, 1], "episodes": 12_000, "checkpoint_every": 1500, "monitor_episodes": 2},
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


@pytest.fixture
def cluster():
    """The address, the environment that joins it, and the two nodes' processes."""
    home, port, nodes = Path(tempfile.mkdtemp()), free_port(), []  # a short path, for Ray's sockets
    # Without this file, Ray's head asks the cloud providers' metadata addresses where it runs.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    settings = {"HOME": str(home), "RAY_TMPDIR": str(home), "RAY_USAGE_STATS_ENABLED": "0"}
    settings |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_health_check_period_ms": "500"}  # the first: loopback
    run(home, "ray", "get-auth-token", "--generate", **settings)
    common = ["--block", "--num-cpus=1", "--node-ip-address=127.0.0.1", "--object-store-memory=100000000"]
    try:
        for role in (["--head", f"--port={port}", "--include-dashboard=false"], [f"--address=127.0.0.1:{port}"]):
            with (log := home / f"node-{len(nodes)}.log").open("w") as output:
                options = {"cwd": home, "env": environment(PYTHONUNBUFFERED="1", **settings), "stdout": output}
                nodes.append(psutil.Popen(["ray", "start", *common, *role], stderr=subprocess.STDOUT, **options))
            wait_until(lambda log=log: "block forever" in log.read_text() or nodes[-1].poll() is not None)
            assert nodes[-1].poll() is None, log.read_text()
        sockets = [found for node in nodes for member in tree(node) for found in member.net_connections()]
        assert {end.ip.removeprefix("::ffff:") for found in sockets for end in (found.laddr, found.raddr) if end} == {
            "127.0.0.1"
        }
        yield f"127.0.0.1:{port}", settings, nodes
    finally:
        for member in [member for node in nodes for member in tree(node)]:
            member.kill()
        shutil.rmtree(home, ignore_errors=True)


def test_a_cluster_that_loses_a_node_gives_the_same_bytes(cluster, tmp_path):
    address, settings, nodes = cluster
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
        doomed = tree(nodes[1])
        working_in = [member.cwd() for member in doomed if "run_on_node" in str(member.cmdline())]
        for member in doomed:
            member.kill()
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
