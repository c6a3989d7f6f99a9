"""Settings of a Gymnasium or PettingZoo environment that is used as the task."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from marl_pipeline.interfaces import CUT_SHORT, BatchedEnv, Spaces
from marl_pipeline.overrides import flattened
from marl_pipeline.seeding import SceneStream
from marl_pipeline.settings import Int, Name
from marl_pipeline.tasks.settings import TaskSettings

if TYPE_CHECKING:
    from marl_pipeline.tasks.outside.probe import Probe

Reduction = Literal["last", "mean", "sum", "max", "min"]
_ROW_COLUMNS = {"return", "discounted_return", "length", "episode", "episodes", "phase", "instance", "record", "scene"}
_ROW_COLUMNS |= {"variant", "driver", "run_seed", "checkpoint", "split", "condition", "actions"}
_ROW_COLUMNS |= {"density", "backend", "supervisor", "supervisor_horizon", "crash", "crash_lane", "caution", CUT_SHORT}


class OutsideTask(TaskSettings):
    test_scenes: ClassVar[int] = 2**31  # higher seeds are the other splits'

    options: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments of the environment."""
    max_steps: Annotated[Int, Field(ge=1, le=1_000_000)] | None = None
    """Cuts episodes off. Empty means the environment's registered limit, or else 1,000."""
    processes: Annotated[Int, Field(ge=0, le=256)] = 0
    """Further processes that step one run's environments; 0 steps them in the run's own."""
    metrics: dict[Name, Reduction] | None = None
    """Keys of `info`, each with how an episode's values are summed up. Empty takes `crashed` and `is_success`."""
    team: bool | None = None
    """Whether Gymnasium Tuples stand for several agents. Empty says so if all their parts are alike."""
    agent_ids: bool | None = None
    """Add which agent it is to its observation. Empty does so if the agents' spaces differ."""

    @model_validator(mode="after")
    def _try_the_environment(self) -> Self:
        if taken := sorted(_ROW_COLUMNS & set(self.metrics or ())):
            raise ValueError(f"metrics cannot be named {taken[0]}, which episode rows already have")
        self.probe()
        return self

    def make(self) -> Any:
        """A new environment. A plug-in can override this, for example to add wrappers."""
        from marl_pipeline.tasks.outside.lookup import make_environment

        return make_environment(self.name, self.options)

    def probe(self) -> Probe:
        from marl_pipeline.tasks.outside.probe import probe

        return probe(self)

    def spaces(self) -> Spaces:
        return self.probe().spaces

    def metric_names(self) -> tuple[str, ...]:
        return tuple(self.probe().metrics)

    def notes(self) -> list[str]:
        cut = f"{self.name} has no step limit, so episodes are cut at {self.probe().max_steps:,}. Set task.max_steps."
        return [] if self.probe().has_own_limit else [cut]

    def seconds_per_episode(self) -> float:
        from marl_pipeline.tasks.outside.probe import seconds_per_episode

        return seconds_per_episode(self) / max(self.processes, 1)

    def files(self) -> Iterable[Path]:
        return self.probe().files

    def scenario(self) -> str:
        options = [f"{key}={value}" for key, value in flattened(self.options).items()]
        return ", ".join([self.name, *options, *([f"at most {self.max_steps} steps"] if self.max_steps else [])])

    def build(self, slots: int, stream: SceneStream) -> BatchedEnv:
        from marl_pipeline.tasks.outside.batch import OutsideBatch

        return OutsideBatch(self, slots, stream)
