"""Settings of a Gymnasium or PettingZoo environment that is used as the task."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, model_validator

from marl_pipeline.core import plugins
from marl_pipeline.core.interfaces import Agent, BatchedEnv, Spaces
from marl_pipeline.core.metrics import CUT_SHORT, EVENTS, Metric, Reduction, standard_or_plain
from marl_pipeline.core.overrides import flattened
from marl_pipeline.core.seeding import SceneStream
from marl_pipeline.core.settings import Int, MetricName
from marl_pipeline.tasks.settings import VMAS, TaskSettings

if TYPE_CHECKING:
    from marl_pipeline.tasks.outside.probe import Probe

_ROW_COLUMNS = {"return", "discounted_return", "length", "episode", "episodes", "phase", "instance", "record", "scene"}
_ROW_COLUMNS |= {"variant", "driver", "run_seed", "checkpoint", "split", "condition", "actions"}
_ROW_COLUMNS |= {
    "density",
    "backend",
    "supervisor",
    "supervisor_horizon",
    "supervisor_sees",
    "crash",
    "crash_lane",
    "caution",
    CUT_SHORT.name,
}


VMAS_STEPS = 100  # its scenarios have no limit of their own, and this is the usual one
_HERE = "marl_pipeline.tasks.outside"


class WrapperSettings(plugins.PlugIn):
    name: str
    """A class or a function, as `module:name` or `file.py:name`, that takes the environment and returns another."""
    options: dict[str, Any] = Field(default_factory=dict)
    """Its further keyword arguments."""

    @model_validator(mode="after")
    def _check_loads(self) -> Self:
        if not plugins.is_reference(self.name):
            raise ValueError(f"should name a wrapper as module:Class or file.py:Class, not {self.name!r}")
        plugins.load(self.name)
        return self


def _as_section(value: Any) -> Any:
    return value if isinstance(value, WrapperSettings) else plugins.as_section(value)


Wrappers = Annotated[list[Annotated[WrapperSettings, BeforeValidator(_as_section)]], Field(max_length=100)]


class OutsideTask(TaskSettings):
    test_scenes: ClassVar[int] = 2**30  # higher seeds are the other splits'
    implementation: ClassVar = f"{_HERE}.batch:OutsideBatch"
    offers: ClassVar = {
        "Drawing": f"{_HERE}.drawing:OutsideDrawing",
        **{name: f"{_HERE}.extras:Outside{name}" for name in ("Checks", "Cost", "Scenario")},
    }

    options: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments of the environment."""
    max_steps: Annotated[Int, Field(ge=1, le=1_000_000)] | None = None
    """Cuts episodes off. Empty leaves that to the environment, and cuts only an endless one, at 1,000."""
    wrappers: Wrappers = Field(default_factory=list)
    """Laid around the environment, the first innermost."""
    training_wrappers: Wrappers = Field(default_factory=list)
    """Further ones for training alone, such as one that shapes the reward."""
    processes: Annotated[Int, Field(ge=0, le=256)] | None = None
    """Further processes that step one run's environments; 0 is none. Empty gives a slow one the free cores."""
    metrics: dict[MetricName, Reduction] | None = None
    """Keys of `info`, each with how an episode's values are summed up. Empty takes `crashed` and `is_success`."""
    team: bool | None = None
    """Whether Gymnasium Tuples stand for several agents. Empty says so if all their parts are alike."""
    agent_ids: bool | None = None
    """Add which agent it is to its observation. Empty does so if the agents' spaces differ."""
    cooperative: bool = False
    """Say that the agents are one team, where the check for opponents is wrong."""
    sides: Annotated[list[Annotated[list[str], Field(min_length=1)]], Field(max_length=1000)] = Field(
        default_factory=list
    )
    """Who is opposed: each side's agents, by name or role. Empty leaves that to a trial."""
    writes: Annotated[list[str], Field(max_length=100)] = Field(default_factory=list)
    """Paths in `options` that the environment writes to, if it does not do so in its first episode."""

    @model_validator(mode="after")
    def _try_the_environment(self) -> Self:
        if taken := sorted(_ROW_COLUMNS & set(self.metrics or ())):
            raise ValueError(f"metrics cannot be named {taken[0]}, which episode rows already have")
        if self.is_vmas and (unfit := [key for key in ("wrappers", "training_wrappers") if getattr(self, key)]):
            raise ValueError(f"{unfit[0]} cannot go with VMAS")
        agents = self.probe().agents
        if self.sides and (self.cooperative or len(self.sides) < 2):
            raise ValueError("sides needs at least two, and cannot go with `cooperative`")
        for agent in (one for one in agents if self.sides and sum(map(one.is_among, self.sides)) != 1):
            raise ValueError(f"sides must have each agent once, by name or role, and that fails for {agent.name}")
        return self

    @property
    def is_vmas(self) -> bool:
        return self.name.startswith(VMAS)

    def is_batched(self) -> bool:
        return self.is_vmas and resolve_name(f"{_HERE}.vmas:keeps_scenes_apart")(self)

    @property
    def step_limit(self) -> int | None:
        return self.max_steps or (VMAS_STEPS if self.is_vmas else None)

    def make(self) -> Any:
        """A new environment. A plug-in can override this, for example to add wrappers."""
        from marl_pipeline.tasks.outside.lookup import make_environment

        return make_environment(self.name, self.options, self.max_steps)

    def wrapped(self, env: Any) -> Any:
        from marl_pipeline.tasks.outside.lookup import as_arguments

        for wrapper in (*self.wrappers, *self.training_wrappers):
            env = plugins.load(wrapper.name)(env, **as_arguments(wrapper.options))
        return env

    def probe(self) -> Probe:
        from marl_pipeline.tasks.outside.probe import probe

        return probe(self)

    def spaces(self) -> Spaces:
        return self.probe().spaces

    def listed_agents(self) -> tuple[Agent, ...]:
        return self.probe().agents

    def spaces_of_group(self, members: Sequence[Agent]) -> tuple[Spaces, list[int]]:
        from marl_pipeline.tasks.outside.codecs import shared_spaces

        probe, own = self.probe(), [agent.spaces for agent in members]
        differ = len({probe.kinds[agent.seat] for agent in members}) > 1
        has_ids = probe.has_ids and len(members) > 1 and bool(differ or self.agent_ids)
        masked = own[0].masked or len({one.actions for one in own}) > 1
        first_id = probe.spaces.observation_size - len(probe.agents)
        return replace(shared_spaces(own, has_ids), masked=masked), [first_id + one.seat for one in members if has_ids]

    def flagged_agents(self) -> int:
        return len(self.probe().agents) if self.probe().has_ids else 0

    def for_scoring(self) -> Self:
        return self.model_copy(update={"training_wrappers": []}) if self.training_wrappers else self

    def declared_metrics(self) -> tuple[Metric, ...]:
        """Without `metrics`, the usual events are looked out for, even if the first step did not tell of them."""
        listed = [replace(standard_or_plain(name), over_steps=how) for name, how in self.probe().metrics.items()]
        usual = [event for event in EVENTS if self.metrics is None and event.name not in self.probe().metrics]
        return (*listed, *(replace(event, optional=True) for event in (*usual, CUT_SHORT)))

    def written_files(self) -> Iterable[Path | str]:
        return *self.writes, *self.probe().written

    def files(self) -> Iterable[Path | str]:
        return [file for file in self.probe().read if not any(map(file.is_relative_to, self.writes))]

    def modules(self) -> Iterable[str]:
        return self.probe().modules | ({"vmas"} if self.is_vmas else set())

    def implementations(self) -> Iterable[str]:
        return self.implementation, f"{_HERE}.vmas:VmasBatch" if self.is_vmas else f"{_HERE}.vector:training_batch"

    def scenario(self) -> str:
        options = [f"{key}={value}" for key, value in flattened(self.options).items()]
        options += [wrapper.name.rpartition(":")[2] for wrapper in self.wrappers]
        return ", ".join([self.name, *options, *([f"at most {self.step_limit} steps"] if self.step_limit else [])])

    def build(self, slots: int, stream: SceneStream) -> BatchedEnv:
        return resolve_name(f"{_HERE}.vmas:VmasBatch" if self.is_batched() else self.implementation)(
            self, slots, stream
        )

    def build_for_training(self, slots: int, stream: SceneStream) -> BatchedEnv:
        is_plain = type(self) is OutsideTask and not self.is_vmas
        batched = resolve_name(f"{_HERE}.vector:training_batch")(self, slots, stream) if is_plain else None
        return batched or self.build(slots, stream)
