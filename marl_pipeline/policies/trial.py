"""Tries a plug-in encoder out. Rows are shuffled in training and scored in any company, so each must stand alone."""

import torch

from marl_pipeline.core.interfaces import Spaces
from marl_pipeline.policies.settings import EncoderSettings


def encoder_fault(settings: EncoderSettings, spaces: Spaces, width: int) -> str | None:
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(0)
        first, other = torch.randn(2, 4, 3, spaces.observation_size)
        mixed = other.clone()
        mixed[1:3, 1] = first[1:3, 1]
        try:
            network = settings.build(spaces, width).eval()
            before, beside_others, after = (network(rows.clone()).clone() for rows in (first, mixed, first))
        except Exception as error:  # the user's code may raise anything
            return f"fails on observations of shape {[*first.shape]}: {type(error).__name__}: {error}"
    if before.shape != (4, 3, width):
        return f"must turn observations {[*first.shape]} into features [4, 3, {width}], not {[*before.shape]}"
    if not torch.allclose(before, after, atol=1e-6, equal_nan=True):
        return "gives other features when called again: it keeps a hidden state or draws at random, and must not"
    if not torch.allclose(before[1:3, 1], beside_others[1:3, 1], atol=1e-5, equal_nan=True):
        return "carries a hidden state or attention from one observation of the batch to another, and must not"
    return None
