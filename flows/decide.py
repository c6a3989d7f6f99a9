"""A Prefect flow. It gives the same files as `marl-pipeline decide`, and writes dvc.lock."""

from typing import Any

from prefect import flow

from marl_pipeline import orchestration


@flow(name="decide")
def decide(overrides: dict[str, Any] | None = None, study: str | None = None) -> None:
    """Add seeds in rounds, until every comparison has a verdict or compare.max_seeds.

    Args:
        overrides: Dotted keys for this run alone, such as {"compare.max_seeds": 15}.
        study: Filled in by the deployment. Any other study refuses the run.
    """
    orchestration.decide_study(overrides, study)


if __name__ == "__main__":
    orchestration.serve(decide)
