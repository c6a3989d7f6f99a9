"""Settings of the plot stage."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from marl_pipeline.core.settings import Int, MetricName, Name, Seeds, Settings

TEMPLATES = Path(__file__).with_name("templates")
SUMMARY = "summary.txt"  # what `run` ends with
Dimension = Annotated[Int, Field(ge=0)]


def _printable(label: str) -> str:
    if not label.strip() or not label.isprintable():
        raise ValueError("should be one line of text")
    return label


def _hexadecimal(color: object) -> object:
    if not re.fullmatch(r"#([0-9a-fA-F]{3}){1,2}", str(color)):
        raise ValueError('should be a colour such as "#004488", in quotes, or YAML takes it for a comment')
    return color


Label = Annotated[str, Field(max_length=100, coerce_numbers_to_str=True), AfterValidator(_printable)]
Color = Annotated[str, BeforeValidator(_hexadecimal)]
Chosen = Annotated[list[MetricName], Field(min_length=1, max_length=1000)] | None
OTHER_COLUMNS = "scenario", "seeds", "failed_seeds", "iqm", "supervisor"  # of the headline table, beside the metrics


class PlotSettings(Settings):
    dpi: Annotated[Int, Field(ge=36, le=1200)] = 200
    """Of the PNG figures."""
    formats: list[Literal["png", "pdf", "svg"]] = Field(default_factory=lambda: ["png", "pdf"])  # type: ignore[arg-type]
    """In which each figure is saved beside the report."""
    style: Literal["screen", "column", "page"] = "screen"
    """Of those files and the LaTeX: as on the page, or for print at 3.5 or 7.16 inches wide, with 8-point type."""
    labels: dict[Name, Label] = Field(default_factory=dict)
    """A variant, driver or condition to what figures and tables call it. CSV files keep the names."""
    order: Annotated[list[Name], Field(max_length=1000)] = Field(default_factory=list)
    """Variants that come first, in this order."""
    colors: dict[Name, Color] = Field(default_factory=dict)
    """A variant to its colour, such as "#004488"."""
    columns: Chosen = None
    """Of the headline table: metrics, or `seeds` and the like. Empty is all or, in one column, the compared ones."""
    rows: Chosen = None
    """Its variants and drivers. Empty is all or, in one column, all but the scripted drivers."""
    panels: Chosen = None
    """The metrics in a sweep's figure. Empty is the main ones or, in one column, the compared ones."""
    x_axis: Literal["episodes", "steps"] | None = None
    """Of the curves. Empty means steps if any budget is in steps."""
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
    crash_figures: Annotated[Int, Field(ge=0, le=100)] = 3
    """How many of the worst crashes have their last seconds drawn."""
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
