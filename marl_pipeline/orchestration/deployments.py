"""Prefect knows a deployment by its name alone. This keeps the studies on one server apart."""

import os
import socket
from pathlib import Path
from typing import Any

from prefect import Flow, get_client
from prefect.exceptions import ObjectNotFound
from prefect.runtime import deployment

from marl_pipeline.core.console import say
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.files import digest_of, slug
from marl_pipeline.core.study import OWN_SERVER, Study

DEFAULT = "default"


def serve(flow: Flow[..., Any]) -> None:
    """Serve this study as `default`, or under a name of its own if another study on the server has that."""
    study, name = Study.here(), DEFAULT
    if (owner := _owner(f"{flow.name}/{DEFAULT}")) not in (None, study.address):
        name = f"{slug(study.folder.name)}-{digest_of(study.address)[:6]}"
        say(f"{flow.name}/{DEFAULT} belongs to the study at {owner}. This one is {flow.name}/{name}.", style="yellow")
    flow.serve(
        name=name, limit=1, parameters={"study": study.address}, description=f"Runs the study at {study.address}."
    )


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
