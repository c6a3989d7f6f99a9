"""What a policy's scores were measured with. A supervisor is part of the task, so it does not travel in the weights."""

import warnings
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from marl_pipeline.core.files import read_json
from marl_pipeline.core.overrides import flattened
from marl_pipeline.policies.card import read_card

SCORING = "scoring.json"  # beside the policy's folder in a logged model


class SupervisorWarning(UserWarning):
    """A policy is used without the supervisor that its scores were measured under."""


class Scoring(BaseModel):
    task: str = ""  # in a few words
    supervisor: str = "off"
    supervision: dict[str, Any] = {}  # the task's keys that turn that supervisor on
    validation: dict[str, float] = {}
    unsupervised: dict[str, float] = {}  # on the same scenes
    cautions: list[str] = []

    @classmethod
    def of(cls, record: dict[str, Any], candidate: dict[str, Any]) -> Self:
        """From a variant's record in selection.json, and one of its candidates."""
        return cls.model_validate(record.get("scored_on", {}) | candidate)

    def plain(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def warning(self, policy: object) -> str:
        text = f"{policy} was scored under the supervisor {self.supervisor}, which is not part of the policy."
        if "collision_rate" in self.unsupervised:
            alone, under = (figures["collision_rate"] for figures in (self.unsupervised, self.validation))
            text += f" Without it, it crashed in {alone:.2%} of validation scenes, against {under:.2%}."
        keys = ", ".join(f"{key}={value}" for key, value in flattened(self.supervision).items())
        return f"{text} Run it in a task with {keys}."

    def warn(self, policy: object) -> None:
        if self.supervision:
            warnings.warn(self.warning(policy), SupervisorWarning, stacklevel=3)


def scoring_of(folder: Path) -> Scoring:
    """From the logged model or the study that the policy lies in. On its own, it knows only how it was trained."""
    card, folder = read_card(folder), folder.resolve()
    if folder.with_name(SCORING).is_file():
        return Scoring.model_validate(read_json(folder.with_name(SCORING)))
    for results in folder.parents[2:5]:  # of select/best/<variant> or train/<variant>/<seed>/checkpoints/<number>
        stage, *inside = folder.relative_to(results).parts
        if stage in ("select", "train") and (selection := results / "select" / "selection.json").is_file():
            record = read_json(selection).get(inside[stage == "select"], {})
            candidates = (one for run in record.get("runs", ()) for one in run["candidates"])
            if "scored_on" in record:
                return Scoring.of(
                    record, next((one for one in candidates if one["pin"].endswith(card.fingerprint)), {})
                )
    return supervised_as(card.origin.get("task", {}))


def supervised_as(task: dict[str, Any]) -> Scoring:
    """From a task's saved settings, which are not loaded, since they may name plug-ins."""
    if not task.get("supervisor_horizon"):
        return Scoring()
    keys = {key: task[key] for key in ("supervisor", "supervisor_horizon", "supervisor_extension") if key in task}
    given = keys.get("supervisor")
    label = given.get("name") if isinstance(given, dict) else f"{given} {keys['supervisor_horizon']}"
    if given == "joint" and keys.get("supervisor_extension"):
        label = f"{label}+{keys['supervisor_extension']}"
    return Scoring(supervisor=label, supervision=keys)
