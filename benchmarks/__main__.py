"""`python -m benchmarks` measures every speed in docs/performance.md. Keep the machine quiet while it runs."""

from typing import Annotated

import typer

from benchmarks import jobs, speed

PARTS = {
    "speed": speed.main,
    "run": jobs.default_run,
    "workers": jobs.workers,
    "growth": jobs.growth,
    "paper": jobs.paper,
}


def main(
    parts: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(PARTS)}; all if none.")] = None,
) -> None:
    if unknown := set(parts or ()) - set(PARTS):
        raise typer.BadParameter(f"{', '.join(sorted(unknown))}: not among {', '.join(PARTS)}.")
    for part in parts or PARTS:
        PARTS[part]()


typer.run(main)
