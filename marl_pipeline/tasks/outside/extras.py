"""What the pipeline can ask about an outside task, mostly answered by trying it."""

from typing import Any

from marl_pipeline.core.overrides import flattened
from marl_pipeline.core.wording import listed
from marl_pipeline.tasks.extras import Checks, Cost, Scenario
from marl_pipeline.tasks.outside.probe import seconds_per_episode
from marl_pipeline.tasks.outside.rivalry import sides_of
from marl_pipeline.tasks.outside.settings import OutsideTask
from marl_pipeline.tasks.outside.trials import company
from marl_pipeline.tasks.settings import TaskSettings


class OutsideScenario(Scenario[OutsideTask]):
    def settings(self) -> dict[str, Any]:
        others: tuple[str, ...] = (
            "processes",
            "metrics",
            "agent_ids",
            "cooperative",
            "writes",
            "sides",
            "training_wrappers",
        )
        others += () if self.task.wrappers else ("wrappers",)
        return {key: value for key, value in self.task.plain().items() if key not in others}

    def sides(self) -> list[list[str]]:
        return sides_of(self.task)

    def horizon(self) -> object:
        highway_envs = flattened(self.task.options).get("config.duration")
        return self.task.step_limit or self.task.probe().own_limit, highway_envs


class OutsideChecks(Checks[OutsideTask]):
    def idle_keys(self) -> dict[str, str]:
        return {"processes": "VMAS steps all scenes in one call"} if self.task.is_batched() else {}

    def why_refused(self) -> str | None:
        task, own = self.task, self.task.probe().own_limit
        if task.max_steps and own and own < task.max_steps:
            return (
                f"max_steps is {task.max_steps:,}, but {task.name} ends its episodes at {own:,} steps. Raise its own "
                "limit in task.options (PettingZoo calls it max_cycles), or lower max_steps."
            )
        if task.for_scoring().spaces() != task.spaces():
            return "training_wrappers change what agents see or can do. List those in task.wrappers."
        return None

    def notes(self, tested: list[TaskSettings]) -> list[str]:
        """Not of each condition, which would start its environment."""
        task, notes = self.task, []
        if not (task.step_limit or task.probe().own_limit):
            notes.append(
                f"{task.name} declares no step limit. If its episodes turn out never to end, they are cut at 1,000 "
                "steps. Set task.max_steps to choose."
            )
        if task.is_vmas and not task.is_batched():
            notes.append(
                f"{task.name} draws at random in its steps, or draws for all its scenes at once. So each scene gets "
                "a simulator of its own, which is slow."
            )
        if unread := task.probe().unread:
            notes.append(f"the policy does not read the text in the observation's {listed(unread)}.")
        if not task.is_vmas and company(task) == "a process each":
            notes.append(
                f"copies of {task.name} disturb each other, or its episodes do not repeat, so each gets a process. "
                "A run starts as many as learner.parallel_scenes."
            )
        return notes


class OutsideCost(Cost[OutsideTask]):
    def seconds_per_episode(self) -> float:
        return seconds_per_episode(self.task) / (self.task.processes or 1)
