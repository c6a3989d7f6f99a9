"""Settings of the merge task."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from marl_pipeline.interfaces import Actor, BatchedEnv, Spaces
from marl_pipeline.seeding import SceneStream
from marl_pipeline.settings import Int, NonNegative, Overrides, Positive, Settings, Share
from marl_pipeline.tasks.settings import TaskSettings

START_SLOTS = 6  # per lane
PUBLISHED_CURVE_SEEDS = [0, 20, 40]
DENSITIES = ("easy", "medium", "hard")

# Lowest and highest counts of (CAVs, HDVs), by through lanes and density.
_COUNTS = {
    1: {"easy": ((1, 3), (1, 3)), "medium": ((2, 4), (2, 4)), "hard": ((4, 6), (3, 5))},
    2: {"easy": ((2, 4), (2, 4)), "medium": ((4, 6), (4, 6)), "hard": ((6, 8), (6, 8))},
}


def _as_range(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value, value)


def _ordered(counts: tuple[int, int]) -> tuple[int, int]:
    if not 0 <= counts[0] <= counts[1]:
        raise ValueError("should be a count, or [lowest, highest]")
    return counts


def _count_text(counts: tuple[int, int]) -> str:
    return "-".join(map(str, dict.fromkeys(counts)))


CountRange = Annotated[tuple[Int, Int], BeforeValidator(_as_range), AfterValidator(_ordered)]


class RewardSettings(Settings):
    """The training reward. Scores always use the default weights."""

    kind: Literal["local", "regional", "global", "mixed"] = "mixed"
    """Whose reward a CAV learns from: its own, its neighbourhood's, all CAVs', or a mix of its own and all CAVs'."""
    global_share: Share = 0.5
    """The share of the global reward in `mixed`."""
    collision: NonNegative = 200
    """Weight of a crash."""
    speed: NonNegative = 1
    """Weight of speed."""
    merge: NonNegative = 4
    """Weight of lingering near the ramp's end."""
    headway: NonNegative = 4
    """Weight of following too closely."""
    headway_time: Positive = 1.2
    """The time gap below which following is too close, s."""
    lane_change: NonNegative = 2
    """Cost of a lane-change action, with two through lanes."""


class MergeTask(TaskSettings):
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
    reward: RewardSettings = RewardSettings()

    @field_validator("density", mode="before")
    @classmethod
    def _name_a_numbered_density(cls, value: Any) -> Any:
        return DENSITIES[int(value) - 1] if str(value) in ("1", "2", "3") else value

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.simulation_frequency % self.policy_frequency:
            raise ValueError("simulation_frequency must be a multiple of policy_frequency")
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
    def cav_range(self) -> tuple[int, int]:
        return self.cavs or _COUNTS[self.through_lanes][self.density][0]

    @property
    def hdv_range(self) -> tuple[int, int]:
        return self.hdvs or _COUNTS[self.through_lanes][self.density][1]

    @property
    def decisions(self) -> int:
        return round(self.duration * self.policy_frequency)

    @property
    def frames_per_decision(self) -> int:
        return self.simulation_frequency // self.policy_frequency

    def spaces(self) -> Spaces:
        return Spaces(observation_size=5 * self.observed_vehicles, actions=5, vehicle_rows=self.observed_vehicles)

    def build(self, slots: int, stream: SceneStream) -> BatchedEnv:
        from marl_pipeline.tasks.merge.batch import MergeBatch

        return MergeBatch(self, slots, stream)

    def driver_names(self) -> tuple[str, ...]:
        return "idle", "merge_now", "brake", "random"

    def driver(self, name: str) -> Actor:
        from marl_pipeline.tasks.merge.drivers import DRIVERS

        return DRIVERS[name]

    def labels(self) -> dict[str, Any]:
        supervisor = {"supervisor_horizon": self.supervisor_horizon, "supervisor": self._supervisor_text()}
        return {"density": self.density, "backend": self.backend, **supervisor}

    def _supervisor_text(self) -> str:
        extension = f"+{self.supervisor_extension}" if self.supervisor == "joint" and self.supervisor_extension else ""
        return f"{self.supervisor} {self.supervisor_horizon}{extension}" if self.supervisor_horizon else "off"

    def scenario(self) -> str:
        timing = self.duration, self.simulation_frequency, self.policy_frequency
        parts = [
            self.density,
            f"{_count_text(self.cavs)} CAVs" if self.cavs else "",
            f"{_count_text(self.hdvs)} HDVs" if self.hdvs else "",
            "two through lanes" if self.through_lanes == 2 else "",
            "varied HDVs" if self.varied_hdvs else "",
            "forced CAV counts" if self.published_curve_counts else "",
            "{:g} s at {} and {} Hz".format(*timing) if timing != (20, 15, 5) else "",
        ]
        return ", ".join(filter(None, parts))

    def describe(self) -> str:
        parts = [
            self.scenario(),
            f"supervisor {self._supervisor_text()}" if self.supervisor_horizon else "no supervisor",
            f"{self.observed_vehicles} vehicles observed" if self.observed_vehicles != 5 else "",
            "on highway-env" if self.backend == "highway_env" else "",
        ]
        return ", ".join(filter(None, parts))

    def ready_conditions(self) -> dict[str, Overrides]:
        return {
            "highway_env": {"task": {"backend": "highway_env"}, "episodes": 30},
            "supervisor_switched": {"task": {"supervisor_horizon": 0 if self.supervisor_horizon else 8}},
            "published_curve": {
                "task": {"published_curve_counts": True},
                "seeds": PUBLISHED_CURVE_SEEDS,
                "actions": "sampled",
            },
            "two_lanes": {"task": {"through_lanes": 2}},
            "varied_hdvs": {"task": {"varied_hdvs": True}},
            **{density: {"task": {"density": density}} for density in DENSITIES},
        }

    def default_conditions(self) -> list[str]:
        return ["highway_env", "supervisor_switched"]

    def for_scoring(self) -> Self:
        return self.model_copy(update={"reward": RewardSettings()})
