"""The JSON half of a saved policy, which can be read without torch."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from marl_pipeline.errors import PipelineError
from marl_pipeline.files import read_json
from marl_pipeline.policies.settings import PolicySettings

FORMAT_VERSION = 1
CARD, WEIGHTS = "policy.json", "weights.safetensors"


class PolicyCard(BaseModel):
    policy: PolicySettings
    weights_sha256: str
    origin: dict[str, Any]

    @property
    def fingerprint(self) -> str:
        return self.weights_sha256[:12]


def read_card(folder: Path) -> PolicyCard:
    if not (folder / CARD).is_file():
        raise PipelineError(f"There is no saved policy at {folder}: it has no {CARD}.")
    values = read_json(folder / CARD)
    version = values.get("format_version") if isinstance(values, dict) else None
    if version != FORMAT_VERSION:
        raise PipelineError(
            f"{folder / CARD} has format version {version}, and this marl-pipeline reads version {FORMAT_VERSION}. "
            "If the policy is newer, upgrade marl-pipeline."
        )
    try:
        return PolicyCard.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise PipelineError(f"{folder / CARD} is damaged: {where}: {problem['msg']}") from None
