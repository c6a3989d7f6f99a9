"""What every task declares, and the lookup of a task by name."""

from abc import abstractmethod
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, SerializeAsAny

from marl_pipeline import plugins
from marl_pipeline.interfaces import Actor, BatchedEnv, Spaces
from marl_pipeline.seeding import SceneStream
from marl_pipeline.settings import Overrides, Settings, merged

TASKS = {"merge": "marl_pipeline.tasks.merge.settings:MergeTask"}


class TaskSettings(Settings):
    name: str
    """Which task."""

    @abstractmethod
    def spaces(self) -> Spaces: ...

    @abstractmethod
    def build(self, slots: int, stream: SceneStream) -> BatchedEnv: ...

    def labels(self) -> dict[str, Any]:
        """The settings that every episode row repeats, because a score means little without them."""
        return {}

    def scenario(self) -> str:
        """Names the scenes. Variants with the same scenario meet the same scenes, so they can be compared."""
        return self.name

    def describe(self) -> str:
        """The scenario and whatever else a reader must know of a score, in a few words."""
        return self.scenario()

    def driver_names(self) -> tuple[str, ...]:
        """The scripted baselines."""
        return ()

    def driver(self, name: str) -> Actor:
        raise KeyError(name)

    def ready_conditions(self) -> dict[str, Overrides]:
        """Test conditions that `test.conditions` can name without spelling them out."""
        return {}

    def default_conditions(self) -> list[str]:
        return []

    def for_scoring(self) -> Self:
        """The task without the settings that shape only the training reward."""
        return self

    def changed(self, overrides: Overrides) -> Self:
        return type(self).model_validate(merged(self.plain(), overrides))


def task_from(values: Any) -> TaskSettings:
    return plugins.choose(values, TaskSettings, TASKS)  # type: ignore[type-abstract]


Task = Annotated[SerializeAsAny[TaskSettings], BeforeValidator(task_from)]
