"""The built-in drivers that do not learn, and are worth beating."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, ClassVar

from pydantic import Field

from marl_pipeline import pretrained
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.interfaces import Actor, Spaces
from marl_pipeline.core.settings import Float, Int
from marl_pipeline.evaluation.drivers import DriverSettings
from marl_pipeline.policies.card import read_card
from marl_pipeline.policies.settings import ENCODER_NETWORKS
from marl_pipeline.tasks.merge.settings.task import BACKENDS, MergeTask
from marl_pipeline.tasks.settings import TaskSettings

Rate = Annotated[Float, Field(ge=0.1, le=30)]
Amount = Annotated[Float, Field(ge=0, le=30)]
OF_THE_VEHICLE = (
    "observed_vehicles",
    "observe_acceleration",
    "observe_length",
    "tracker",
    "messages",
    "target_speeds",
    "acceleration_limits",
    "jerk_limit",
    "emergency_braking",
)


class MergeBaseline(DriverSettings):
    def why_unfit(self, task: TaskSettings) -> str | None:
        fits = isinstance(task, MergeTask) and not task.continuous
        return None if fits else f"{self.name} drives only the merge task, with discrete control."


class IdmSettings(MergeBaseline):
    """The defaults are those that `python -m benchmarks.rivals` found."""

    implementation: ClassVar = "marl_pipeline.tasks.merge.drivers.idm:IdmDriver"

    time_gap: Amount = 0.69
    """IDM's, s."""
    jam_distance: Amount = 5.59
    """IDM's, m between bumpers."""
    acceleration: Rate = 3.32
    """IDM's, m/s²."""
    braking: Rate = 2.75
    """IDM's, m/s²."""
    eagerness: Rate = 5.02
    """IDM's acceleration is multiplied by this before the nearest action is chosen."""
    accepted_gap: Amount = 2.88
    """Metres that a lane change needs, ahead and behind."""
    accepted_time: Amount = 0.16
    """And so many seconds of the rear one's way."""
    accepted_braking: Rate = 10.41
    """And room for it to slow to the front one's speed at this rate, m/s²."""
    yielding_range: Annotated[Float, Field(ge=0, le=5000)] = 183.56
    """Metres before the merge from which the two lanes fall in behind each other."""
    yielding_braking: Amount = 6.3
    """The most that it brakes for that, m/s²."""
    yielding_speed: Amount = 19.64
    """It does not yield to one that is slower than this, m/s."""
    end_braking: Rate = 3.45
    """It brakes for the lane's end when stopping would need this, m/s²."""
    lane_change_gain: Amount = 2
    """MOBIL's threshold between through lanes, m/s²."""

    def described_as(self) -> str:
        return "rules, own sensing"

    def build(self, spaces: Spaces) -> Actor:
        return resolve_name(self.implementation)(self)


class MpcSettings(MergeBaseline):
    implementation: ClassVar = "marl_pipeline.tasks.merge.drivers.mpc:Lookahead"

    policy: str | None = None
    """The base driver: a shipped policy's name or a saved one's folder. Empty means `idm`."""
    every: Annotated[Int, Field(ge=1, le=100)] = 2
    """Decisions between searches, for which a departure lasts."""
    horizon: Annotated[Int, Field(ge=1, le=1000)] = 40
    """Decisions that each plan is followed."""
    crash_cost: Annotated[Float, Field(ge=0, le=1e6)] = 100
    """Taken off a plan that crashes, beside the score's own penalty."""

    def described_as(self) -> str:
        return "search, perfect model"

    def files(self) -> list[Path]:
        return [Path(self.policy)] if self.policy and Path(self.policy).is_dir() else []

    def why_unfit(self, task: TaskSettings) -> str | None:
        if (reason := super().why_unfit(task)) or not self.policy:
            return reason
        try:
            card = read_card(pretrained.locate(self.policy))
        except PipelineError as error:
            return str(error)
        if card.policy.groups:
            return f"{self.policy} has groups, and mpc needs a policy that all CAVs share."
        if card.policy.serves(task.spaces()):
            return None
        trained = {"messages": None} | card.origin.get("task", {})
        keys = [
            f"task.{key}={trained[key]}"
            for key in OF_THE_VEHICLE
            if key in trained and trained[key] != task.plain()[key]
        ]
        return f"{self.policy} needs another observation. It was trained with {', '.join(keys) or card.policy.spaces}."

    def implementations(self) -> tuple[str, ...]:
        base = ENCODER_NETWORKS.values() if self.policy else [IdmSettings.implementation]
        return self.implementation, BACKENDS["compiled"], *base

    def build(self, spaces: Spaces) -> Actor:
        from marl_pipeline.policies.saved import load_policy  # loads torch

        def base() -> Actor:
            return load_policy(pretrained.locate(self.policy)) if self.policy else IdmSettings(name="idm").build(spaces)

        return resolve_name(self.implementation)(self, base)
