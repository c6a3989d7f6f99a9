"""What earlier releases stored differently. Nothing here changes a file."""

import csv
from pathlib import Path
from typing import Any

from marl_pipeline.core.files import digest_of
from marl_pipeline.core.study import Study

ROOT_STUDY = "."  # in its own store
REGISTERED_DESCRIPTION = "The pipeline moves `candidate`. You move `champion`."  # which did not say how to load it
REDEFINED_COLUMNS = "throughput", "travel_time"
ACTIONS_UNKNOWN = (
    "{} is of a release that did not record its environment's actions, and that task cannot be run here. So `act` "
    "numbers the choices from 0, as it did then. Open it in its study to get the environment's own actions."
)


def scoring_file_of_a_model(policy: Path) -> Path:
    """An MLflow model of release 0.2.0 has it beside the policy's folder, and without the whole task."""
    return policy.with_name("scoring.json")


def scored_on(selection: Path, variant: str, record: dict[str, Any]) -> dict[str, Any]:
    """Until release 0.2.0, only the episode rows beside a selection say whether its actions were sampled."""
    stored, rows = dict(record.get("scored_on", {})), selection.with_name("episodes.csv")
    if "actions" in stored or not rows.is_file():
        return stored
    with rows.open(encoding="utf-8", newline="") as file:
        first = next((row for row in csv.DictReader(file) if row["variant"] in (variant, f"'{variant}")), None)
    return stored | ({"actions": first["actions"]} if first else {})


def knows_its_actions(origin: dict[str, Any]) -> bool:
    """Until release 0.2.0, a card said neither whether an outside task masks its actions, nor what form they have."""
    return "plug_ins" in origin or origin.get("task", {}).get("name", "merge") == "merge"


def has_the_earlier_definitions(plot_settings: dict[str, Any]) -> bool:
    """Until release 0.2.0, `REDEFINED_COLUMNS` flattered crashes and jams, and a gap was taken across durations."""
    return "identities" not in plot_settings


def is_inside_a_model(policy: Path) -> bool:
    """An MLflow model of release 0.2.0 opens its policy as a user would."""
    return (policy.absolute().parent.parent / "MLmodel").is_file()


def earlier_scored_as(description: str, supervision: dict[str, Any]) -> set[str | None]:
    """Release 0.2.0 told the models of one checkpoint apart by this tag, and 0.1.0 by none."""
    return {digest_of([description, supervision]), None}


def earlier_study_names(study: Study, local_store: bool) -> list[str]:
    """Until release 0.2.0, MLflow knew a study by its place in the repository or, if named, by its host and path."""
    return [study.place.as_posix(), study.address] if local_store else [study.address]


def earlier_run_key(identity: object, study: str, dvc_experiment: list[str]) -> str:
    return digest_of(identity if study == ROOT_STUDY and not dvc_experiment else [identity, study, *dvc_experiment])
