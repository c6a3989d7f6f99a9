"""A saved policy: a folder with safetensors weights and a JSON card. Loading it runs no code of the sender's."""

from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from marl_pipeline.core import plugins
from marl_pipeline.core.errors import PipelineError, UnnamedPlugIn
from marl_pipeline.core.files import checksum, digest_of, replacing_folder, write_json
from marl_pipeline.policies.card import CARD, CRITIC, WEIGHTS, checked_bytes, read_card
from marl_pipeline.policies.groups import GroupPolicy, policy_for
from marl_pipeline.policies.policy import BasePolicy, Policy
from marl_pipeline.policies.settings import PolicySettings


def save_policy(policy: BasePolicy, folder: Path, origin: dict[str, Any], critic: nn.Module | None = None) -> None:
    """`origin` says how the policy was trained."""
    files = {WEIGHTS: _as_bytes(policy), **({CRITIC: _as_bytes(critic)} if critic else {})}
    card = {
        "format_version": policy.settings.format_version,
        "policy": policy.settings.plain(),
        "policy_digest": digest_of(policy.settings.plain()),
        "weights_sha256": checksum(files[WEIGHTS]),
        "critic_sha256": checksum(files[CRITIC]) if critic else None,
        "origin": origin,
    }
    with replacing_folder(folder) as draft:
        for name, content in files.items():
            (draft / name).write_bytes(content)
        write_json(draft / CARD, card)


def _as_bytes(network: nn.Module) -> bytes:
    return safetensors.torch.save({name: value.cpu().clone() for name, value in network.state_dict().items()})


def load_policy(folder: str | Path, encoder: str | dict[str, Any] | None = None) -> Policy | GroupPolicy:
    """`encoder` names a policy's plug-in encoder, or is its whole section. The card's name is never loaded."""
    card = read_card(folder := Path(folder))
    weights = checked_bytes(folder / WEIGHTS, card.weights_sha256)
    try:
        with torch.random.fork_rng(devices=[]):  # building layers draws from the caller's global generator
            policy = policy_for(_with_named_encoder(card.policy, encoder, folder))
        policy.load_state_dict(safetensors.torch.load(weights))
    except (RuntimeError, safetensors.SafetensorError):
        raise PipelineError(f"{folder / WEIGHTS} does not fit the network that {CARD} describes.") from None
    except ValueError as error:
        raise PipelineError(f"The network of {folder} cannot be built: {error}") from None
    return policy.eval().requires_grad_(False)


def _with_named_encoder(settings: PolicySettings, named: str | dict[str, Any] | None, folder: Path) -> PolicySettings:
    groups = {
        name: group.model_copy(update={"policy": _with_named_encoder(group.policy, named, folder)})
        for name, group in (settings.groups or {}).items()
    }
    settings, section = settings.model_copy(update={"groups": groups or None}), plugins.as_section(settings.encoder)
    if not plugins.is_reference(wanted := str(section.get("name"))):
        return settings
    given = plugins.as_section(named or {})
    if not plugins.is_reference(given.get("name", "")):
        raise UnnamedPlugIn(
            f"{folder} needs the plug-in encoder {wanted}, whose code is run only if you name it: "
            f"--set learner.encoder={wanted} or, in Python, load_policy(path, encoder={wanted!r})."
        )
    return settings.model_copy(update={"encoder": section | given})


def load_critic_weights(folder: Path) -> dict[str, Tensor] | None:
    expected = read_card(folder).critic_sha256
    return safetensors.torch.load(checked_bytes(folder / CRITIC, expected)) if expected else None
