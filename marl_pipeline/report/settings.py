"""Settings of the plot stage."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, field_validator

from marl_pipeline.core.settings import Int, Name, Seeds, Settings

TEMPLATES = Path(__file__).with_name("templates")
Dimension = Annotated[Int, Field(ge=0)]


class PlotSettings(Settings):
    dpi: Annotated[Int, Field(ge=36, le=1200)] = 200
    """Of the PNG figures."""
    formats: list[Literal["png", "pdf", "svg"]] = Field(default_factory=lambda: ["png", "pdf"])  # type: ignore[arg-type]
    """In which each figure is saved beside the report."""
    baseline: Name | None = None
    """The variant that the others are compared with. Empty compares all pairs that were tested on the same task."""
    scenes: Seeds = Field(default_factory=lambda: [0])
    """Test scenes whose paths are drawn."""
    checkpoints: list[Literal["first", "selected", "last"] | Int] = Field(default_factory=lambda: ["first", "selected"])  # type: ignore[arg-type]
    """Checkpoints of each variant's best run that drive those scenes, and whose Q is drawn."""
    q_observations: Annotated[Int, Field(ge=0, le=30)] = 3
    """Moments of the first of those scenes at which Q is drawn, for learners that have one."""
    q_dimensions: tuple[Dimension, Dimension] = (0, 1)
    """The two dimensions of a continuous action over which it is drawn."""
    worst_episodes: Annotated[Int, Field(ge=0, le=1000)] = 5
    """Listed for each variant."""
    videos: Annotated[Int, Field(ge=0, le=100)] = 1
    """How many videos to make of those scenes, going through the variants in turn."""
    video_format: Literal["mp4", "gif"] = "mp4"
    """Of those videos."""
    tensorboard: bool = False
    """Also write the curves as TensorBoard scalars. Needs the `tensorboard` extra."""

    @field_validator("q_dimensions")
    @classmethod
    def _check_different(cls, pair: tuple[int, int]) -> tuple[int, int]:
        if pair[0] == pair[1]:
            raise ValueError("should be two different dimensions")
        return pair

    @field_validator("tensorboard")
    @classmethod
    def _check_installed(cls, wanted: bool) -> bool:
        if wanted and find_spec("tensorboardX") is None:
            raise ValueError("needs the `tensorboard` extra: pip install tensorboardX")
        return wanted
