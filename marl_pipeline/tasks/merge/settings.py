"""Settings of the merge task."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from marl_pipeline.core import plugins
from marl_pipeline.core.interfaces import ROW_WIDTH, Actor, BatchedEnv, Onboard, Spaces
from marl_pipeline.core.metrics import Metric
from marl_pipeline.core.overrides import Overrides, as_plain, merged, name_in
from marl_pipeline.core.settings import Int, Positive
from marl_pipeline.tasks.merge import captions, checks, conditions
from marl_pipeline.tasks.merge.metrics import FLOW_METRICS, METRICS
from marl_pipeline.tasks.merge.parts import (
    PUBLISHED,
    AnyMetric,
    AnyObservation,
    AnyReward,
    MetricSettings,
    ObservationSettings,
    RewardSettings,
)
from marl_pipeline.tasks.merge.presets import COUNTS, DENSITIES, START_SPEEDS
from marl_pipeline.tasks.merge.sections import (
    AccelerationLimits,
    CountRange,
    HumanSettings,
    InflowSettings,
    RoadSettings,
    SensingSettings,
    SumoSettings,
    TargetSpeeds,
)
from marl_pipeline.tasks.merge.supervision import USUAL_HORIZON, AnySupervisor
from marl_pipeline.tasks.settings import TaskSettings

if TYPE_CHECKING:
    from marl_pipeline.core.seeding import SceneStream  # which loads NumPy

Horizon = Annotated[Int, Field(ge=0, le=100)]


class MergeTask(TaskSettings):
    implementation: ClassVar = "marl_pipeline.tasks.merge.batch:MergeBatch"
    possible_metrics: ClassVar = (*METRICS, *FLOW_METRICS)
    parallel_env: ClassVar = "marl_pipeline.tasks.merge.adapters.pettingzoo_env:MergeParallelEnv"

    name: str = "merge"
    """Which task."""
    density: Literal["easy", "medium", "hard"] = "hard"
    """How many vehicles; 1, 2 and 3 mean the same."""
    backend: Literal["compiled", "highway_env", "sumo"] = "compiled"
    """The Numba twin, highway-env itself, or SUMO."""
    supervisor_horizon: Annotated[Horizon, BeforeValidator(lambda same: same, Horizon | Literal["auto"])] = 0
    """Decisions that the safety supervisor looks ahead; 0 is off. `auto` is 8 if a supervisor is named, or else 0."""
    supervisor: AnySupervisor = "joint"  # type: ignore[assignment]
    """`joint`, the paper's `priority`, `envelope`, or a plug-in. Naming one turns it on."""
    supervisor_extension: Annotated[Int, Field(ge=0, le=500)] = 0
    """Further decisions that `joint` looks ahead while an HDV in front of a CAV is below 10 m/s."""
    through_lanes: Annotated[Int, Field(ge=1, le=4)] = 1
    """Lanes of the main road."""
    road: RoadSettings = RoadSettings()
    inflow: InflowSettings | None = None
    """Random arrivals, in place of a fixed set of vehicles."""
    humans: HumanSettings = HumanSettings()
    neighbour_vehicles_connected_lanes: bool = False
    """Let HDVs see into the next and the last road segment, as highway-env's switch of this name does."""
    sensing: SensingSettings = SensingSettings()
    target_speeds: TargetSpeeds = Field(default_factory=lambda: [10.0, 15.0, 20.0, 25.0, 30.0])
    """Evenly spaced speeds among which a CAV chooses, m/s. The first may be 0."""
    acceleration_limits: AccelerationLimits | None = None
    """[lowest, highest] of a CAV's controller, m/s²."""
    sumo: SumoSettings = SumoSettings()
    varied_hdvs: bool = False
    """The same as `humans: varied`."""
    cavs: CountRange | None = None
    """A count or [lowest, highest] of CAVs, in place of the density's."""
    hdvs: CountRange | None = None
    """The same for HDVs."""
    published_curve_counts: bool = False
    """Force the lowest, middle and highest CAV count in test scenes 0, 20 and 40, as the published curves do."""
    duration: Annotated[Positive, Field(le=3600)] = 20
    """Length of an episode, s."""
    simulation_frequency: Annotated[Int, Field(ge=1, le=1000)] = 15
    """Physics frames per second."""
    policy_frequency: Annotated[Int, Field(ge=1, le=1000)] = 5
    """Decisions per second."""
    observed_vehicles: Annotated[Int, Field(ge=2, le=18)] = 5
    """Rows of the observation, the CAV's own included."""
    observe_acceleration: bool = False
    """Add the CAV's own acceleration in the last decision, which it needs in order to avoid jerk."""
    tracker: bool = False
    """Observe the others as a tracker estimates them now, in place of the raw detections."""
    control: Literal["discrete", "continuous"] = "discrete"
    """Five manoeuvres, or acceleration and steering."""
    max_steering: Annotated[Positive, Field(le=0.8)] = 0.05
    """In continuous control, the steering angle of an action of 1, rad."""
    waypoints: Annotated[Int, Field(ge=0, le=20)] = 3
    """In continuous control, observed points of the lane's centre line, 15 m apart."""
    reward: AnyReward = RewardSettings()
    observation: AnyObservation = ObservationSettings()
    metrics: Annotated[dict[str, AnyMetric], Field(max_length=100)] = Field(default_factory=dict)
    """A column's name to the plug-in that measures it."""

    @model_validator(mode="before")
    @classmethod
    def _turn_on_a_named_supervisor(cls, values: Any) -> Any:
        horizon = values.get("supervisor_horizon", "auto") if isinstance(values, dict) else 0
        if horizon is not None and str(horizon).lower() != "auto":
            return values
        name = name_in(getattr(given := values.get("supervisor"), "name", given)).lower()
        # The params.yaml of earlier releases has `joint` beside an empty horizon, which is off.
        is_on = bool(name) and (name, horizon) != ("joint", None)
        return values | {"supervisor_horizon": USUAL_HORIZON * is_on}

    @field_validator("metrics")
    @classmethod
    def _check_column_names(cls, metrics: dict[str, MetricSettings]) -> dict[str, MetricSettings]:
        checks.check_column_names(metrics, cls.model_fields)
        return metrics

    @field_validator("density", mode="before")
    @classmethod
    def _name_a_numbered_density(cls, value: Any) -> Any:
        return DENSITIES[int(value) - 1] if str(value) in ("1", "2", "3") else value

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        checks.check_consistency(self)
        return self

    @classmethod
    def asked_for(cls, keys: Overrides) -> Self:
        """From a Python caller's keywords."""
        task = cls(**as_plain(keys))
        if reason := task.why_refused():
            raise ValueError(reason)
        return task

    @property
    def continuous(self) -> bool:
        return self.control == "continuous"

    @property
    def cav_range(self) -> tuple[int, int]:
        return self.cavs or COUNTS[self.through_lanes][self.density][0]

    @property
    def hdv_range(self) -> tuple[int, int]:
        return self.hdvs or COUNTS[self.through_lanes][self.density][1]

    @property
    def room(self) -> tuple[int, int]:
        """The most CAVs and HDVs that can be on the road at once."""
        if self.inflow:
            return self.inflow.most_at_once(self.road, self.through_lanes, self.duration, self.start_speed)
        return self.cav_range[1], self.hdv_range[1]

    @property
    def start_speed(self) -> float:
        """The lowest with which a scene's vehicles can start."""
        return (
            min(START_SPEEDS[0], self.target_speeds[-1], *(self.humans.speed or ())) if self.inflow else START_SPEEDS[0]
        )

    @property
    def named_humans(self) -> HumanSettings:
        return self.humans.model_copy(
            update={"name": self.humans.name or ("varied" if self.varied_hdvs else "nominal")}
        )

    @property
    def sumo_takes_habits(self) -> bool:
        """For nominal humans, SUMO keeps its own defaults unless it is told otherwise."""
        return self.sumo.nominal_habits or self.named_humans.spreads()[:4] != HumanSettings().spreads()[:4]

    @property
    def decisions(self) -> int:
        return round(self.duration * self.policy_frequency)

    @property
    def frames_per_decision(self) -> int:
        return self.simulation_frequency // self.policy_frequency

    def published_spaces(self) -> Spaces:
        """Before an observation plug-in changes them."""
        rows = self.observed_vehicles
        size = ROW_WIDTH * rows + self.observe_acceleration
        if self.continuous:
            return Spaces(size + 2 + self.waypoints, 2, rows, bounds=((-1.0, 1.0),) * 2)
        return Spaces(size, 5, rows)

    def spaces(self) -> Spaces:
        return self.observation.spaces(self.published_spaces())

    def build(self, slots: int, stream: "SceneStream") -> BatchedEnv:
        return resolve_name(self.implementation)(self, slots, stream)

    def modules(self) -> tuple[str, ...]:
        return ("libsumo",) if self.backend == "sumo" else ()

    def driver_names(self) -> tuple[str, ...]:
        return ("idle", "brake", "random") if self.continuous else ("idle", "merge_now", "brake", "random")

    def driver(self, name: str) -> Actor:
        from marl_pipeline.tasks.merge.drivers import DRIVERS

        return DRIVERS[self.control].get(name) or super().driver(name)

    def action_names(self) -> tuple[str, ...]:
        return ("acceleration", "steering") if self.continuous else ("left", "idle", "right", "faster", "slower")

    def observation_layout(self) -> list[str]:
        features = resolve_name("marl_pipeline.tasks.merge.layout:features")  # by name, as it imports the kernels
        if self.observation.name != PUBLISHED:
            return [f"{name} of {self.observation.name}" for name in super().observation_layout()]
        return [
            *features(self.observed_vehicles, self.observe_acceleration, self.waypoints if self.continuous else None)
        ]

    def declared_metrics(self) -> tuple[Metric, ...]:
        own = (metric.declared_as(column) for column, metric in self.metrics.items())
        ours = (metric for metric in METRICS if metric.name not in self.metrics)
        return *ours, *(FLOW_METRICS if self.inflow else ()), *own

    def horizon(self) -> object:
        return self.duration, self.decisions

    def most_return(self) -> float:
        return self.decisions  # the published reward is at most 1

    def solved(self, outcomes: Mapping[str, Any]) -> Any:
        return (outcomes["crashed"] == 0) & (outcomes["merged_cavs"] == outcomes["ramp_cavs"])

    def labels(self) -> dict[str, Any]:
        return {
            "density": "inflow" if self.inflow else self.density,
            "backend": self.backend,
            "supervisor_horizon": self.supervisor_horizon,
            "supervisor": self.supervisor.label(self) if self.supervisor_horizon else "off",
            "supervisor_sees": self.supervisor.sees if self.supervisor_horizon else "nothing",
        }

    def scenario_settings(self) -> dict[str, Any]:
        of_the_agent = (
            "reward",
            "observation",
            "observed_vehicles",
            "observe_acceleration",
            "tracker",
            "waypoints",
            *([] if self.continuous else ["max_steering"]),
        )
        others = "backend", "sumo", "supervisor", "supervisor_horizon", "supervisor_extension", "metrics", "varied_hdvs"
        values = self.plain() | {"humans": self.named_humans.plain()} | ({"density": None} if self.inflow else {})
        return {key: value for key, value in values.items() if key not in (*of_the_agent, *others)}

    def effective_settings(self) -> dict[str, Any]:
        unused = {"sumo": self.backend != "sumo", "density": bool(self.inflow or (self.cavs and self.hdvs))}
        unused |= dict.fromkeys(("supervisor", "supervisor_extension"), not self.supervisor_horizon)
        return {key: value for key, value in super().effective_settings().items() if not unused.get(key)}

    def idle_keys(self) -> dict[str, str]:
        return checks.idle_keys(self)

    def without_wording(self) -> Self:
        return self.model_copy(update={"metrics": {name: one.without_wording() for name, one in self.metrics.items()}})

    def scenario(self) -> str:
        return captions.scenario(self)

    def describe(self) -> str:
        return captions.description(self)

    def notes(self) -> list[str]:
        return list(checks.notes(self))

    def why_refused(self) -> str | None:
        return self.supervisor.why_unfit(self) if self.supervisor_horizon else None

    def why_untrainable(self) -> str | None:
        return "inflow.cav_share is 0, so no CAV would learn." if self.inflow and not self.inflow.cav_share[1] else None

    def scenes_per_job(self) -> int:
        return {"compiled": 512 if self.inflow else 4096, "sumo": 512}.get(self.backend, 128)

    def scenes_at_once(self) -> int | None:
        plain = type(self) is MergeTask and self.reward.name == self.observation.name == PUBLISHED
        others = self.inflow or self.metrics or plugins.is_reference(self.supervisor.name)
        return 1024 if plain and self.backend == "compiled" and not others else None

    def seconds_per_episode(self) -> float:
        """From docs/performance.md, and not measured here, which would mean compiling the twin."""
        step = {"highway_env": 4e-3, "sumo": 2e-4}.get(self.backend, 3e-5 if self.supervisor_horizon else 6e-6)
        return self.decisions * step

    def ready_conditions(self) -> dict[str, Overrides]:
        return conditions.ready(self)

    def stress_conditions(self) -> dict[str, Overrides]:
        return {name: conditions.fitted(stress, self) for name, stress in conditions.STRESSES.items()}

    def default_conditions(self) -> list[str]:
        return ["highway_env", "supervisor_switched"]

    def supervision(self) -> Overrides:
        keys, values = ("supervisor", "supervisor_horizon", "supervisor_extension"), self.plain()
        return {key: values[key] for key in keys} if self.supervisor_horizon else {}

    def changed(self, overrides: Overrides) -> Self:
        values = self.plain()
        if name_in(merged({}, overrides).get("supervisor")) and not self.supervisor_horizon:
            values["supervisor_horizon"] = None  # so that naming it can turn it on
        return type(self).model_validate(merged(values, overrides))

    def unsupervised(self) -> Self:
        return self.model_copy(update={"supervisor_horizon": 0})

    def onboard(self) -> Onboard | None:
        # An observation plug-in reads the simulator, so it stays there, and so does a tracker that feeds it.
        tracks = self.tracker and self.observation.name == PUBLISHED
        supervises = bool(self.supervisor_horizon) and self.supervisor.needs_only_sensors()
        if not (tracks or supervises):
            return None
        return resolve_name("marl_pipeline.tasks.merge.onboard:MergeOnboard")(self, tracks, supervises)

    def for_network_alone(self) -> Self:
        return self.unsupervised().model_copy(update={"tracker": False})

    def stands_still(self, summary: Mapping[str, float]) -> bool:
        """Braking on the ramp survives the episode. In a short one, though, even fast CAVs have yet to merge."""
        return summary.get("merged_share", 1) < 0.5 and summary.get("mean_speed", 20) < 20

    def for_scoring(self) -> Self:
        return self.model_copy(update={"reward": RewardSettings()})
