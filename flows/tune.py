"""A Prefect flow. It gives the same files as `marl-pipeline tune`."""

from typing import Any

from prefect import flow

from marl_pipeline import orchestration


@flow(name="tune")
def tune(overrides: dict[str, Any] | None = None, study: str | None = None) -> None:
    """Search tune.space on validation scenes.

    Args:
        overrides: Dotted keys for this run alone, such as {"tune.trials": 60}.
        study: Filled in by the deployment. Any other study refuses the run.
    """
    orchestration.tune_study(overrides, study)


if __name__ == "__main__":
    orchestration.serve(tune)
