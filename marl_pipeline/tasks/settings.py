"""What every task declares, and the lookup of a task by name."""

import math
import re
from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, SerializeAsAny

from marl_pipeline.core import plugins
from marl_pipeline.core.interfaces import Actor, BatchedEnv, Onboard, Spaces
from marl_pipeline.core.metrics import CUT_SHORT, EVENTS, Metric
from marl_pipeline.core.overrides import Overrides, merged

if TYPE_CHECKING:
    from marl_pipeline.core.seeding import SceneStream  # which loads NumPy

TASKS = {"merge": "marl_pipeline.tasks.merge.settings:MergeTask"}
USUAL_LENGTH = 100  # steps in an episode, for guessing times
OUTSIDE = "marl_pipeline.tasks.outside.settings:OutsideTask"  # reads any Gymnasium or PettingZoo environment's section


class TaskSettings(plugins.PlugIn):
    test_scenes: ClassVar[int] = 2**32
    possible_metrics: ClassVar[tuple[Metric, ...]] = ()  # under any settings
    parallel_env: ClassVar[str] = "marl_pipeline.tasks.parallel_env:TaskParallelEnv"  # its form for PettingZoo

    name: str
    """Which task."""

    @abstractmethod
    def spaces(self) -> Spaces: ...

    @abstractmethod
    def build(self, slots: int, stream: "SceneStream") -> BatchedEnv: ...

    def labels(self) -> dict[str, Any]:
        """The settings that every episode row repeats, because a score means little without them."""
        return {}

    def scenario(self) -> str:
        """The scenes, in a few words."""
        return self.name

    def scenario_settings(self) -> dict[str, Any]:
        """All that decides the scenes and the score. Variants that agree in this can be compared.

        A plug-in that words its own `scenario` is taken at its word.
        """
        return (
            self.for_scoring().plain()
            if type(self).scenario is TaskSettings.scenario
            else {"scenario": self.scenario()}
        )

    def effective_settings(self) -> dict[str, Any]:
        """Those that can change a score."""
        return self.for_scoring().plain()

    def idle_keys(self) -> dict[str, str]:
        """The dotted keys that do nothing beside its other settings, each with the reason."""
        return {}

    def without_wording(self) -> Self:
        """Without the keys that only say how a result is shown."""
        return self

    def describe(self) -> str:
        """The scenario and whatever else a reader must know of a score, in a few words."""
        return self.scenario()

    def environment_name(self) -> str:
        """Who is at fault if a step goes wrong."""
        values = [one for _, value in self for one in (value.values() if isinstance(value, dict) else [value])]
        parts = [part.name for part in values if isinstance(part, plugins.PlugIn) and plugins.is_reference(part.name)]
        return f"{self.name} with {' and '.join(parts)}" if parts else self.name

    def has_plug_ins(self) -> bool:
        return self.name not in TASKS or self.environment_name() != self.name

    def notes(self) -> list[str]:
        """What `check` should warn of."""
        return []

    def why_refused(self) -> str | None:
        """If its scores would mislead. Stored results and policies that have such a task still open."""
        return None

    def why_unscorable(self) -> str | None:
        """If a score would mean nothing, even for a stored policy."""
        return None

    def why_untrainable(self) -> str | None:
        """If it can be scored on, but not trained on."""
        return None

    def seconds_per_episode(self) -> float | None:
        """Roughly, for the environment alone."""
        return None

    def scenes_per_job(self) -> int:
        """Scored as one piece, which is what a stop can lose."""
        return 512

    def scenes_at_once(self) -> int | None:
        """How wide a batch scores quickest, if that changes no result. None keeps the evaluator's 128."""
        return None

    def most_scenes_at_once(self) -> int | None:
        """If each running scene is costly, as one with a process of its own is."""
        return None

    def driver_names(self) -> tuple[str, ...]:
        """The scripted baselines."""
        return ("random",)

    def driver(self, name: str) -> Actor:
        from marl_pipeline.tasks.random_driver import RandomDriver

        return {"random": RandomDriver(self.spaces())}[name]

    def action_names(self) -> tuple[str, ...]:
        """Of the choices, or of a continuous action's dimensions."""
        return tuple(f"action {index}" for index in range(self.spaces().actions))

    def observation_layout(self) -> list[str]:
        """What each feature is, for an exported policy."""
        return [f"feature {index}" for index in range(self.spaces().observation_size)]

    def declared_metrics(self) -> tuple[Metric, ...]:
        """What the columns of `BatchedEnv.outcomes` mean. A numeric one that is left out is simply averaged."""
        return ()

    def metric_names(self) -> tuple[str, ...]:
        """The numeric columns of `BatchedEnv.outcomes` that `select.metric` may name."""
        averaged = (one for one in self.declared_metrics() if one.over_episodes != "none" and not one.per)
        return tuple(metric.name for metric in averaged if not metric.optional)

    def horizon(self) -> object:
        """How long an episode may last. Returns under two horizons cannot be subtracted."""
        return getattr(self, "max_steps", None)

    def most_return(self) -> float:
        return math.inf

    def instance_names(self) -> list[str] | None:
        """Names of training scenes 0, 1, 2 and so on, if the task has a fixed list of problems."""
        return None

    def solved(self, outcomes: Mapping[str, Any]) -> Any:
        """Whether each episode of `BatchedEnv.outcomes` solved its problem, or None if the task cannot say."""
        return outcomes.get("solved", outcomes.get("is_success"))

    def ready_conditions(self) -> dict[str, Overrides]:
        """Test conditions that `test.conditions` can name without spelling them out."""
        return {}

    def stress_conditions(self) -> dict[str, Overrides]:
        """What the ready condition `stress` stands for: names to overrides of the task."""
        return {}

    def default_conditions(self) -> list[str]:
        return []

    def for_scoring(self) -> Self:
        """The task without the settings that shape only the training reward."""
        return self

    def supervision(self) -> Overrides:
        """The keys that turn its safety supervisor on, or none if it is off."""
        return {}

    def unsupervised(self) -> Self:
        return self

    def onboard(self) -> Onboard | None:
        """What an MLflow model takes along of this task, if anything."""
        return None

    def for_network_alone(self) -> Self:
        """Without all that helps the network, such as a tracker or a supervisor."""
        return self.unsupervised()

    def scored_on(self) -> dict[str, Any]:
        """What a policy's scores on this task must be quoted with."""
        supervisor = self.labels().get("supervisor", "off")
        words = {"task": self.describe(), "supervisor": supervisor}
        return words | {"supervision": self.supervision(), "settings": self.for_scoring().plain()}

    def stands_still(self, summary: Mapping[str, float]) -> bool:
        """Whether a policy with these metrics stays safe by not doing the task."""
        return False

    def changed(self, overrides: Overrides) -> Self:
        return type(self).model_validate(merged(self.plain(), overrides))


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
    return plugins.is_reference(name) or not (name in TASKS or is_registered_id(name))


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
