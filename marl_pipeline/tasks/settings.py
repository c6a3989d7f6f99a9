"""What every task declares, and the lookup of a task by name."""

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, SerializeAsAny

from marl_pipeline.core import plugins
from marl_pipeline.core.interfaces import Actor, Agent, BatchedEnv, Spaces
from marl_pipeline.core.metrics import CUT_SHORT, EVENTS, Metric
from marl_pipeline.core.overrides import Overrides, merged

if TYPE_CHECKING:
    from marl_pipeline.core.seeding import SceneStream  # which loads NumPy

TASKS = {"merge": "marl_pipeline.tasks.merge.settings.task:MergeTask"}
VMAS = "vmas/"  # starts the name of one of its scenarios
OUTSIDE = "marl_pipeline.tasks.outside.settings:OutsideTask"  # reads any Gymnasium or PettingZoo environment's section


class TaskSettings(plugins.PlugIn):
    """Define `spaces` and `build`. The rest is optional."""

    test_scenes: ClassVar[int] = 2**32
    possible_metrics: ClassVar[tuple[Metric, ...]] = ()  # under any settings
    parallel_env: ClassVar[str] = "marl_pipeline.tasks.parallel_env:TaskParallelEnv"  # its form for PettingZoo
    offers: ClassVar[Mapping[str, str]] = {}  # the name of a class in `extras`, and the task's own as `module:Class`

    name: str
    """Which task."""

    @abstractmethod
    def spaces(self) -> Spaces: ...

    @abstractmethod
    def build(self, slots: int, stream: "SceneStream") -> BatchedEnv: ...

    def build_for_training(self, slots: int, stream: "SceneStream") -> BatchedEnv:
        """Where every scene is new, and none has to be found again by its number."""
        return self.build(slots, stream)

    def listed_agents(self) -> tuple[Agent, ...]:
        """All that can appear, for `learner.groups`. With none, they share one policy."""
        return ()

    def spaces_of_group(self, members: Sequence[Agent]) -> tuple[Spaces, list[int]]:
        """What their policy reads is the start of the observation, and then these columns of it."""
        return members[0].spaces, []

    def flagged_agents(self) -> int:
        """How many have a flag at the end of the observation, which says whose it is."""
        return 0

    def scenario(self) -> str:
        """The scenes, in a few words."""
        return self.name

    def declared_metrics(self) -> tuple[Metric, ...]:
        """What the columns of `BatchedEnv.outcomes` mean. A numeric one that is left out is simply averaged."""
        return ()

    def instance_names(self) -> list[str] | None:
        """Names of training scenes 0, 1, 2 and so on, if the task has a fixed list of problems."""
        return None

    def solved(self, outcomes: Mapping[str, Any]) -> Any:
        """Whether each episode of `BatchedEnv.outcomes` solved its problem, or None if the task cannot say."""
        return outcomes.get("solved", outcomes.get("is_success"))

    def scenes_at_once(self) -> int | None:
        """How wide a batch scores quickest, if that changes no result. None keeps the evaluator's 128."""
        return None

    def scripted_drivers(self) -> dict[str, str]:
        """The baselines' names, each with the `module:name` that makes it from the task's spaces."""
        return {"random": "marl_pipeline.tasks.random_driver:RandomDriver"}

    def rivals(self) -> tuple[str, ...]:
        """Built-in drivers that are worth beating, and are scored with the scripted ones."""
        return ()

    def usual_preset(self) -> Literal["fast", "standard"]:
        """Which of the learners' defaults suit it."""
        return "standard"

    def for_scoring(self) -> Self:
        """The task without the settings that shape only the training reward."""
        return self

    def changed(self, overrides: Overrides) -> Self:
        return type(self).model_validate(merged(self.plain(), overrides))


def scripted_driver(task: TaskSettings, name: str) -> Actor:
    return resolve_name(task.scripted_drivers()[name])(task.spaces())


def metric_names(task: TaskSettings) -> tuple[str, ...]:
    """The numeric columns of `BatchedEnv.outcomes` that `select.metric` may name."""
    averaged = (one for one in task.declared_metrics() if one.over_episodes != "none" and not one.per)
    return tuple(metric.name for metric in averaged if not metric.optional)


def environment_name(task: TaskSettings) -> str:
    """Who is at fault if a step goes wrong."""
    values = [one for _, value in task for one in (value.values() if isinstance(value, dict) else [value])]
    parts = [part.name for part in values if isinstance(part, plugins.PlugIn) and plugins.is_reference(part.name)]
    return f"{task.name} with {' and '.join(parts)}" if parts else task.name


def has_plug_ins(task: TaskSettings) -> bool:
    return task.name not in TASKS or environment_name(task) != task.name


def metrics_of(*tasks: TaskSettings) -> tuple[Metric, ...]:
    """These tasks' declarations and then, for columns of the same names, the standard ones and the built-in tasks'."""
    declared = [metric for task in tasks for metric in task.declared_metrics()]
    built_in = [metric for reference in TASKS.values() for metric in plugins.load(reference).possible_metrics]
    found: dict[str, Metric] = {}
    for metric in (*declared, *EVENTS, CUT_SHORT, *built_in):
        found.setdefault(metric.name, metric)
    return tuple(found.values())


def is_registered_id(name: str) -> bool:
    """As Gymnasium writes them: CartPole-v1, or module:Name-v0."""
    return bool(re.search(r"-v\d+$", name))


def names_code(name: str) -> bool:
    """Whether using this task imports a module that the name chooses."""
    is_known = name in TASKS or is_registered_id(name) or re.fullmatch(rf"{VMAS}\w+", name)
    return plugins.is_reference(name) or not is_known


def is_outside(name: str) -> bool:
    if is_registered_id(name) or not plugins.is_reference(name):
        return is_registered_id(name) or "." in name or "/" in name
    found = plugins.load(name)
    return callable(found) and not (isinstance(found, type) and issubclass(found, plugins.PlugIn))


def task_from(values: Any) -> TaskSettings:
    if not isinstance(values, TaskSettings) and is_outside(str(plugins.as_section(values).get("name"))):
        return plugins.load(OUTSIDE).model_validate(plugins.as_section(values))
    return plugins.choose(values, TaskSettings, TASKS)  # type: ignore[type-abstract]


Task = Annotated[SerializeAsAny[TaskSettings], BeforeValidator(task_from)]
