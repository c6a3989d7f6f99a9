"""A saved policy: a folder with safetensors weights and a JSON card. Loading it runs no code of the sender's."""

import hashlib
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from marl_pipeline.errors import PipelineError
from marl_pipeline.files import replacing_folder, write_json
from marl_pipeline.policies.card import CARD, FORMAT_VERSION, WEIGHTS, read_card
from marl_pipeline.policies.policy import Policy


def save_policy(policy: Policy, folder: Path, origin: dict[str, Any]) -> None:
    """`origin` says how the policy was trained."""
    weights = safetensors.torch.save({name: value.cpu() for name, value in policy.state_dict().items()})
    card = {
        "format_version": FORMAT_VERSION,
        "policy": policy.settings.plain(),
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        "origin": origin,
    }
    with replacing_folder(folder) as draft:
        (draft / WEIGHTS).write_bytes(weights)
        write_json(draft / CARD, card)


def load_policy(folder: str | Path) -> Policy:
    card, weights_file = read_card(Path(folder)), Path(folder) / WEIGHTS
    if not weights_file.is_file():
        raise PipelineError(f"The saved policy {folder} has no {WEIGHTS}.")
    weights = weights_file.read_bytes()
    if hashlib.sha256(weights).hexdigest() != card.weights_sha256:
        raise PipelineError(f"{weights_file} is damaged: it does not match the checksum in {CARD}.")
    with torch.random.fork_rng(devices=[]):  # building layers draws from the caller's global generator
        policy = Policy(card.policy)
    try:
        policy.load_state_dict(safetensors.torch.load(weights))
    except RuntimeError:
        raise PipelineError(f"{weights_file} does not fit the network that {CARD} describes.") from None
    return policy.eval().requires_grad_(False)
