"""The JSON half of a saved policy, which can be read without torch."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from marl_pipeline.core.errors import PipelineError, check_format
from marl_pipeline.core.files import checksum, digest_of, read_json
from marl_pipeline.policies.settings import PolicySettings

# 2 adds memory, and 3 groups, images and an outside task's own actions. A policy is saved in the oldest that holds it.
FORMAT_VERSION = 3
CARD, WEIGHTS, CRITIC = "policy.json", "weights.safetensors", "critic.safetensors"


class PolicyCard(BaseModel):
    policy: PolicySettings
    policy_digest: str
    weights_sha256: str
    critic_sha256: str | None = None
    origin: dict[str, Any]

    @property
    def fingerprint(self) -> str:
        return self.weights_sha256[:12]

    @property
    def identity(self) -> str:
        """Policies with the same one act alike."""
        return digest_of([self.policy_digest, self.weights_sha256])


def read_card(folder: Path) -> PolicyCard:
    if not (folder / CARD).is_file():
        raise PipelineError(f"There is no saved policy at {folder}: it has no {CARD}.")
    values = read_json(folder / CARD)
    check_format(folder / CARD, values, FORMAT_VERSION, oldest=1)
    try:
        card = PolicyCard.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise PipelineError(f"{folder / CARD} is damaged: {where}: {problem['msg']}") from None
    if digest_of(values["policy"]) != card.policy_digest:
        raise PipelineError(f"{folder / CARD} is damaged: its `policy` does not match its `policy_digest`.")
    return card


def checked_bytes(file: Path, expected: str) -> bytes:
    if not file.is_file():
        raise PipelineError(f"The saved policy {file.parent} has no {file.name}.")
    if checksum(content := file.read_bytes()) != expected:
        raise PipelineError(f"{file} is damaged: it does not match the checksum in {CARD}.")
    return content


def is_intact(folder: Path) -> bool:
    try:
        card = read_card(folder)
        checked_bytes(folder / WEIGHTS, card.weights_sha256)
        if card.critic_sha256:
            checked_bytes(folder / CRITIC, card.critic_sha256)
    except PipelineError:
        return False
    return True
