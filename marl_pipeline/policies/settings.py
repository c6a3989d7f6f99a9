"""Settings that shape a policy. They are saved with it."""

from typing import Annotated, Literal

from pydantic import Field

from marl_pipeline.interfaces import Spaces
from marl_pipeline.settings import Int, Settings

EncoderName = Literal["flat", "state_split", "per_vehicle", "pointnet"]
Width = Annotated[Int, Field(ge=4, le=4096)]


class PolicySettings(Settings):
    spaces: Spaces
    encoder: EncoderName
    width: Width
    masking: bool
    output: Literal["logits", "values"]
    """A policy of action values is always greedy."""
