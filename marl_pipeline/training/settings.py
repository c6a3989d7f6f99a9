"""Settings of the train stage."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from marl_pipeline.core.overrides import Overrides
from marl_pipeline.core.settings import Int, Name, Seeds, Settings
from marl_pipeline.core.wording import plural
from marl_pipeline.evaluation.cast import Cast, Groups, members_of
from marl_pipeline.evaluation.drivers import Player
from marl_pipeline.learners.settings import AnyLearner, LearnerSettings
from marl_pipeline.policies.settings import GroupSettings, PolicySettings
from marl_pipeline.tasks.settings import Task, TaskSettings

MAX_CHECKPOINTS = MAX_INSTANCES = 10_000
Episodes = Annotated[Int, Field(ge=1, le=100_000_000)]
Steps = Annotated[Int, Field(ge=1, lt=1_000_000_000)]
Unit = Literal["episodes", "steps"]
CHECKPOINTS_BY_STEPS = 20


class PhaseSettings(Settings):
    episodes: Episodes | None = None
    """Length of the phase."""
    steps: Steps | None = None
    """Its length, where `train.steps` is the budget."""
    task: Overrides = Field(default_factory=dict)
    """How its task differs from `task`."""

    @model_validator(mode="after")
    def _check_length(self) -> Self:
        if not (self.episodes or self.steps):
            raise ValueError("needs its length, in `episodes` or `steps`")
        return self


class PoolSettings(Settings):
    instances: Annotated[Int, Field(ge=1, le=MAX_INSTANCES)] | None = None
    """The first so many training scenes. Empty means all the instances that the task names."""
    quota: Episodes = 100
    """Episodes on each."""
    quotas: dict[Name, Annotated[Int, Field(ge=0, le=100_000_000)]] = Field(default_factory=dict)
    """An instance's name to a quota of its own; 0 leaves it out."""


class TrainSettings(Settings):
    seeds: Seeds = Field(default_factory=lambda: [0, 1, 2])
    """One run for each."""
    episodes: Episodes = 20_000
    """The budget of a run."""
    checkpoint_every: Episodes = 500
    """Episodes between saved policies. One is also saved at 0 and at the end."""
    steps: Steps | None = None
    """A budget in environment steps, in place of `episodes`. Checkpoints are then counted in steps too."""
    checkpoint_every_steps: Steps | None = None
    """With `steps`, in place of `checkpoint_every`. Empty means a twentieth of the budget."""
    monitor_episodes: Annotated[Int, Field(ge=0, le=10_000)] = 32
    """Validation scenes scored at each checkpoint, for watching; 0 is off."""
    curriculum: list[PhaseSettings] = Field(default_factory=list)
    """Phases of `episodes` and `task` overrides that come before the task itself. They count in the budget."""
    pool: PoolSettings | None = None
    """Train on a fixed pool of instances, and keep records. The quotas' sum takes the place of `episodes`."""
    start_from: str | None = None
    """The folder of a saved policy to start from."""
    frozen: Annotated[dict[Name, Player], Field(max_length=1000)] = Field(default_factory=dict)
    """A group that does not learn, to the driver or saved policy that plays it in training and in scoring."""
    allow_failed: bool = False
    """Go on to the later stages without the runs that failed."""

    @property
    def unit(self) -> Unit:
        return "steps" if self.steps else "episodes"

    @property
    def budget(self) -> int:
        return self.steps or self.episodes

    @property
    def budget_text(self) -> str:
        return plural(self.budget, self.unit.removesuffix("s"))

    @property
    def interval(self) -> int:
        """Between checkpoints."""
        if self.steps:
            return self.checkpoint_every_steps or -(-self.steps // CHECKPOINTS_BY_STEPS)
        return self.checkpoint_every

    @property
    def phase_lengths(self) -> list[int]:
        return [getattr(phase, self.unit) for phase in self.curriculum]

    @model_validator(mode="after")
    def _check_budget(self) -> Self:
        if self.pool and self.curriculum:
            raise ValueError("a pool cannot have a curriculum, since its records are of one task")
        if self.pool and self.steps:
            raise ValueError("a pool's quotas are its budget, so it cannot have `steps`")
        if self.checkpoint_every_steps and not self.steps:
            raise ValueError("checkpoint_every_steps needs `steps`")
        if not all(self.phase_lengths):
            raise ValueError(f"the budget is in {self.unit}, so each phase of the curriculum needs `{self.unit}`")
        if (earlier := sum(self.phase_lengths)) >= self.budget:
            raise ValueError(f"the curriculum takes {earlier} of {self.budget} {self.unit}, leaving none for the task")
        if self.budget / self.interval > MAX_CHECKPOINTS:
            key = "checkpoint_every_steps" if self.steps else "checkpoint_every"
            raise ValueError(f"{key} gives more than {MAX_CHECKPOINTS} checkpoints")
        return self


class Phase(Settings):
    task: Task
    until: int
    """The count at which it ends."""


class Instance(Settings):
    name: str
    scene: int
    quota: int


def policy_settings(learner: LearnerSettings, task: TaskSettings, groups: Groups) -> PolicySettings:
    if not groups:
        return learner.policy(task.spaces())
    members, own = members_of(groups, task.listed_agents()), {}
    for name, agents in members.items():
        spaces, columns = task.spaces_of_group(agents)
        policy = learner.of_group(spaces).policy(spaces)
        own[name] = GroupSettings(members=groups[name], further_columns=columns, policy=policy)
    by_seat = {agent.seat: name for name, agents in members.items() for agent in agents}
    seats = [by_seat.get(seat, "") for seat in range(task.flagged_agents())]
    whole = {"spaces": task.spaces(), "encoder": learner.encoder.plain(), "groups": own, "seats": seats or None}
    return policy.model_copy(update=whole)


class TrainingPlan(Settings):
    """All that decides a run's files, apart from the code."""

    seed: int
    learner: AnyLearner
    phases: list[Phase]
    checkpoint_every: int
    unit: Unit = "episodes"
    """What the phases and checkpoints count."""
    monitor_episodes: int = 0
    pool: list[Instance] = Field(default_factory=list)
    start_from: str | None = None
    start_weights: str | None = None
    """The checksum of that policy, so that other weights make another run."""
    device: str = "cpu"
    cast: Cast | None = None
    groups: Groups = Field(default_factory=dict)
    """Those that learn, unless all agents share one policy."""

    @property
    def policy(self) -> PolicySettings:
        return policy_settings(self.learner, self.task, self.groups)

    @property
    def task(self) -> Task:
        return self.phases[-1].task

    @property
    def budget(self) -> int:
        return self.phases[-1].until

    @property
    def checkpoints(self) -> list[int]:
        return [*range(0, self.budget, self.checkpoint_every), self.budget]
