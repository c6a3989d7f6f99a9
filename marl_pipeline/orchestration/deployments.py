"""Prefect knows a deployment by its name alone. This keeps the studies on one server apart."""

import asyncio
import os
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any

from prefect import Flow, get_client
from prefect.exceptions import ObjectNotFound, TerminationSignal
from prefect.flows import load_flow_from_entrypoint
from prefect.runner import Runner
from prefect.runtime import deployment

from marl_pipeline.core.console import say
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.files import digest_of, slug
from marl_pipeline.core.study import OWN_SERVER, Study

DEFAULT = "default"
OTHER_FLOWS = {"tune": "flows/tune.py:tune", "decide": "flows/decide.py:decide"}


def serve(flow: Flow[..., Any]) -> None:
    """Serve this flow and the study's others, from one process, which takes one run at a time."""
    study, flows = Study.here(), {flow.name: flow}
    for name, entry in OTHER_FLOWS.items():
        if name not in flows and Path(entry.partition(":")[0]).is_file():
            flows[name] = load_flow_from_entrypoint(entry)
    about: Any = {"parameters": {"study": study.address}, "description": f"Runs the study at {study.address}."}
    deployments: list[Any] = [one.to_deployment(_free_name(study, name), **about) for name, one in flows.items()]
    runner = Runner(limit=1, pause_on_shutdown=True)
    for one in deployments:
        runner.add_deployment(one)
    print("\n".join(f"prefect deployment run '{one.flow_name}/{one.name}'" for one in deployments), flush=True)
    with suppress(KeyboardInterrupt, TerminationSignal):
        asyncio.run(runner.start())


def _free_name(study: Study, flow: str) -> str:
    """`default`, or a name of its own if another study on the server has that."""
    if (owner := _owner(f"{flow}/{DEFAULT}")) in (None, study.address):
        return DEFAULT
    name = f"{slug(study.folder.name)}-{digest_of(study.address)[:6]}"
    say(f"{flow}/{DEFAULT} belongs to the study at {owner}. This one is {flow}/{name}.", style="yellow")
    return name


def _owner(name: str) -> str | None:
    """Even a study that is not served now keeps its name, or its people's next run would land in ours."""
    if os.environ.get(OWN_SERVER):  # its database lies in the study, and was copied or moved with it
        return None
    with get_client(sync_client=True) as client:
        try:
            owner = str(client.read_deployment_by_name(name).parameters.get("study", "an unknown place"))
        except ObjectNotFound:
            return None
    host, _, folder = owner.partition(":")
    return None if host == socket.gethostname() and not Path(folder).exists() else owner


def check_is_meant(study: Study, meant: str | None) -> None:
    """A run keeps the study that its deployment had when it was asked for, whoever picks it up."""
    if meant != study.address and (meant or deployment.id):
        raise PipelineError(
            f"This run is for the study at {meant or 'an unknown place'}, but the one at {study.address} picked it up. "
            "Nothing was changed. Serve each study again, and use the deployment that it names."
        )
