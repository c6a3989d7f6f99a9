"""The Prefect flow. It gives the same files and dvc.lock as `dvc repro`."""

from typing import Any

from prefect import flow

from marl_pipeline import orchestration


@flow(name="train-eval")
def train_eval(overrides: dict[str, Any] | None = None, study: str | None = None) -> None:
    """Train, interval-eval, select, test, plot and track.

    Args:
        overrides: Dotted keys for this run alone, such as {"task.density": "easy"}.
        study: Filled in by the deployment. Any other study refuses the run.
    """
    orchestration.run_study(overrides, study)


if __name__ == "__main__":
    orchestration.serve(train_eval)
