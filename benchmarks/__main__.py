"""`python -m benchmarks` measures the speeds in docs/performance.md. Keep the machine quiet while it runs."""

from typing import Annotated

import typer

from benchmarks import jobs, speed
from benchmarks.versions import RELEASE, version_at

PARTS = {
    "speed": speed.simulation,
    "traffic": speed.traffic,
    "messages": speed.messages,
    "training": speed.training,
    "networks": speed.networks,
    "outside": speed.outside,
    "compile": jobs.compiling,
    "run": jobs.default_run,
    "workers": jobs.workers,
    "growth": jobs.growth,
}
ON_REQUEST = {"paper": jobs.paper}
NAMES = [*PARTS, *ON_REQUEST, "gpu"]


def main(
    parts: Annotated[
        list[str] | None, typer.Argument(help=f"Of {', '.join(NAMES)}. With none, all but the last two.")
    ] = None,
    against: Annotated[str, typer.Option(help="The commit that each figure is measured beside.")] = RELEASE,
    device: Annotated[str, typer.Option(help="What `gpu` checks.")] = "cuda",
) -> None:
    if unknown := set(parts or ()) - set(NAMES):
        raise typer.BadParameter(f"{', '.join(sorted(unknown))}: not among {', '.join(NAMES)}.")
    if compared := [part for part in parts or PARTS if part != "gpu"]:
        with version_at(against) as baseline:
            for part in compared:
                (PARTS | ON_REQUEST)[part](baseline)
    if "gpu" in (parts or ()):
        from benchmarks import gpu

        raise typer.Exit(0 if gpu.check_all(device) else 1)


typer.run(main)
