"""Settings of the merge task."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from marl_pipeline.core.interfaces import ROW_WIDTH, Actor, BatchedEnv, Spaces
from marl_pipeline.core.metrics import Metric
from marl_pipeline.core.overrides import Overrides
from marl_pipeline.core.settings import Int, Positive
from marl_pipeline.tasks.merge.metrics import METRICS
from marl_pipeline.tasks.merge.parts import PUBLISHED, AnyObservation, AnyReward, ObservationSettings, RewardSettings
from marl_pipeline.tasks.merge.presets import CONDITIONS, COUNTS, DENSITIES, START_SLOTS
from marl_pipeline.tasks.settings import TaskSettings

if TYPE_CHECKING:
    from marl_pipeline.core.seeding import SceneStream  # which loads NumPy


def _as_range(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value, value)


def _ordered(counts: tuple[int, int]) -> tuple[int, int]:
    if not 0 <= counts[0] <= counts[1]:
        raise ValueError("should be a count, or [lowest, highest]")
    return counts


CountRange = Annotated[tuple[Int, Int], BeforeValidator(_as_range), AfterValidator(_ordered)]


class MergeTask(TaskSettings):
    implementation: ClassVar = "marl_pipeline.tasks.merge.batch:MergeBatch"

    name: str = "merge"
    """Which task."""
    density: Literal["easy", "medium", "hard"] = "hard"
    """How many vehicles; 1, 2 and 3 mean the same."""
    backend: Literal["compiled", "highway_env"] = "compiled"
    """The Numba twin, or highway-env itself."""
    supervisor_horizon: Annotated[Int, Field(ge=0, le=100)] = 0
    """Decisions that the safety supervisor looks ahead; 0 is off."""
    supervisor: Literal["joint", "priority"] = "joint"
    """The supervisor's design: ours, or the paper's."""
    supervisor_extension: Annotated[Int, Field(ge=0, le=500)] = 0
    """Further decisions that `joint` looks ahead while an HDV in front of a CAV is slower than CAVs can drive."""
    through_lanes: Annotated[Int, Field(ge=1, le=2)] = 1
    """Lanes of the main road."""
    varied_hdvs: bool = False
    """Draw each HDV's driving style with the scene."""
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
    control: Literal["discrete", "continuous"] = "discrete"
    """Five manoeuvres, or acceleration and steering."""
    max_steering: Annotated[Positive, Field(le=0.8)] = 0.05
    """In continuous control, the steering angle of an action of 1, rad."""
    waypoints: Annotated[Int, Field(ge=0, le=20)] = 3
    """In continuous control, observed points of the lane's centre line, 15 m apart."""
    reward: AnyReward = RewardSettings()
    observation: AnyObservation = ObservationSettings()

    @field_validator("density", mode="before")
    @classmethod
    def _name_a_numbered_density(cls, value: Any) -> Any:
        return DENSITIES[int(value) - 1] if str(value) in ("1", "2", "3") else value

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.simulation_frequency % self.policy_frequency:
            raise ValueError("simulation_frequency must be a multiple of policy_frequency")
        if self.continuous and self.supervisor_horizon:
            raise ValueError(
                "the supervisor picks among the five manoeuvres, so continuous control needs supervisor_horizon 0"
            )
        if self.decisions < 1:
            raise ValueError("duration is shorter than one decision")
        if self.cav_range[0] < 1:
            raise ValueError("cavs must be at least 1")
        lanes = self.through_lanes + 1
        on_ramp = sum(-(-highest // lanes) for _, highest in (self.cav_range, self.hdv_range))
        if on_ramp > START_SLOTS:
            raise ValueError(f"cavs and hdvs can put {on_ramp} vehicles on the ramp, which has room for {START_SLOTS}")
        return self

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
    def decisions(self) -> int:
        return round(self.duration * self.policy_frequency)

    @property
    def frames_per_decision(self) -> int:
        return self.simulation_frequency // self.policy_frequency

    def published_spaces(self) -> Spaces:
        """Before an observation plug-in changes them."""
        rows = self.observed_vehicles
        if self.continuous:
            return Spaces(ROW_WIDTH * rows + 2 + self.waypoints, 2, rows, bounds=((-1.0, 1.0),) * 2)
        return Spaces(ROW_WIDTH * rows, 5, rows)

    def spaces(self) -> Spaces:
        return self.observation.spaces(self.published_spaces())

    def build(self, slots: int, stream: "SceneStream") -> BatchedEnv:
        return resolve_name(self.implementation)(self, slots, stream)

    def driver_names(self) -> tuple[str, ...]:
        return ("idle", "brake", "random") if self.continuous else ("idle", "merge_now", "brake", "random")

    def driver(self, name: str) -> Actor:
        from marl_pipeline.tasks.merge.drivers import DRIVERS

        return DRIVERS[self.control].get(name) or super().driver(name)

    def action_names(self) -> tuple[str, ...]:
        return ("acceleration", "steering") if self.continuous else ("left", "idle", "right", "faster", "slower")

    def declared_metrics(self) -> tuple[Metric, ...]:
        return METRICS

    def solved(self, outcomes: Mapping[str, Any]) -> Any:
        return (outcomes["crashed"] == 0) & (outcomes["merged_cavs"] == outcomes["ramp_cavs"])

    def labels(self) -> dict[str, Any]:
        extension = f"+{self.supervisor_extension}" if self.supervisor == "joint" and self.supervisor_extension else ""
        supervisor = f"{self.supervisor} {self.supervisor_horizon}{extension}" if self.supervisor_horizon else "off"
        return {
            "density": self.density,
            "backend": self.backend,
            "supervisor_horizon": self.supervisor_horizon,
            "supervisor": supervisor,
        }

    def scenario_settings(self) -> dict[str, Any]:
        of_the_agent = (
            "reward",
            "observation",
            "observed_vehicles",
            "waypoints",
            *([] if self.continuous else ["max_steering"]),
        )
        others = "backend", "supervisor", "supervisor_horizon", "supervisor_extension"
        return {key: value for key, value in self.plain().items() if key not in (*of_the_agent, *others)}

    def scenario(self) -> str:
        timing = self.duration, self.simulation_frequency, self.policy_frequency
        return _listed(
            self.density,
            f"{_count(self.cavs)} CAVs" if self.cavs else "",
            f"{_count(self.hdvs)} HDVs" if self.hdvs else "",
            "continuous control" if self.continuous else "",
            "two through lanes" if self.through_lanes == 2 else "",
            "varied HDVs" if self.varied_hdvs else "",
            "forced CAV counts" if self.published_curve_counts else "",
            "{:g} s at {} and {} Hz".format(*timing) if timing != (20, 15, 5) else "",
        )

    def describe(self) -> str:
        return _listed(
            self.scenario(),
            f"supervisor {self.labels()['supervisor']}" if self.supervisor_horizon else "no supervisor",
            f"{self.observed_vehicles} vehicles observed" if self.observed_vehicles != 5 else "",
            f"observation {self.observation.name}" if self.observation.name != PUBLISHED else "",
            "on highway-env" if self.backend == "highway_env" else "",
        )

    def scenes_per_job(self) -> int:
        return 4096 if self.backend == "compiled" else 128

    def scenes_at_once(self) -> int | None:
        plain = type(self) is MergeTask and self.reward.name == self.observation.name == PUBLISHED
        return 1024 if plain and self.backend == "compiled" else None

    def seconds_per_episode(self) -> float:
        """From docs/performance.md, and not measured here, which would mean compiling the twin."""
        return self.decisions * (4e-3 if self.backend == "highway_env" else 3e-5 if self.supervisor_horizon else 6e-6)

    def ready_conditions(self) -> dict[str, Overrides]:
        # In continuous control this stays 0, so the condition equals the headline and is left out.
        switched = 0 if self.supervisor_horizon or self.continuous else 8
        return {"supervisor_switched": {"task": {"supervisor_horizon": switched}}, **CONDITIONS}

    def default_conditions(self) -> list[str]:
        return ["highway_env", "supervisor_switched"]

    def supervision(self) -> Overrides:
        keys = "supervisor", "supervisor_horizon", "supervisor_extension"
        return {key: getattr(self, key) for key in keys} if self.supervisor_horizon else {}

    def unsupervised(self) -> Self:
        return self.model_copy(update={"supervisor_horizon": 0})

    def stands_still(self, summary: Mapping[str, float]) -> bool:
        """Braking on the ramp survives the episode. In a short one, though, even fast CAVs have yet to merge."""
        return summary.get("merged_share", 1) < 0.5 and summary["mean_speed"] < 20

    def for_scoring(self) -> Self:
        return self.model_copy(update={"reward": RewardSettings()})


def _count(counts: tuple[int, int]) -> str:
    return "-".join(map(str, dict.fromkeys(counts)))


def _listed(*parts: str) -> str:
    return ", ".join(filter(None, parts))
