"""Who plays a task's agents, and whose returns are told apart."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import Field

from marl_pipeline.core.interfaces import Agent
from marl_pipeline.core.metrics import RETURN, Metric
from marl_pipeline.core.settings import Settings
from marl_pipeline.core.wording import listed
from marl_pipeline.evaluation.drivers import DriverSettings, Player, ScriptedDriver

Groups = dict[str, list[str]]  # each group's members, by name or role
RANDOM = ScriptedDriver(name="random")


def return_column(group: str, against_random: bool = False) -> str:
    return f"{RETURN.name}_{group}{'_vs_random' if against_random else ''}"


def members_of(groups: Mapping[str, Sequence[str]], agents: Sequence[Agent]) -> dict[str, list[Agent]]:
    """An agent that is listed by name is not taken by a group that lists its role."""
    by_member = {member: name for name, members in groups.items() for member in members}
    found: dict[str, list[Agent]] = {name: [] for name in groups}
    for agent in agents:
        if name := by_member.get(agent.name, by_member.get(agent.role)):
            found[name].append(agent)
    return found


class Cast(Settings):
    groups: Groups
    """Each has a column for its return. None has agents on two sides."""
    sides: list[list[str]] = Field(default_factory=list)
    """The groups of each, if there are opponents."""
    lead: list[str] = Field(default_factory=list)
    """With opponents, `return` is that of these groups, which are one role."""
    frozen: dict[str, Player] = Field(default_factory=dict)
    """The groups that the policy does not play."""
    home: list[str] = Field(default_factory=list)
    """In cross-play, the side that the policy plays against another run's."""

    @property
    def tried_sides(self) -> list[list[str]]:
        """Those that are also scored against random opponents."""
        return [side for side in self.sides if set(side) - self.frozen.keys() and not self.home]

    @property
    def has_fixed_opponents(self) -> bool:
        return len(self.tried_sides) < 2

    @property
    def metrics(self) -> tuple[Metric, ...]:
        tried = [name for side in self.tried_sides for name in side if name not in self.frozen]
        return (
            *(
                Metric(return_column(name, True), f"Return of {name} against random", better="highest")
                for name in tried
            ),
            *(Metric(return_column(name), f"Return of {name}", better="highest") for name in self.groups),
        )

    def against(self, home: Sequence[str], opponent: DriverSettings, replaces_frozen: bool) -> Self:
        """With every other side played by this opponent."""
        others = dict.fromkeys((name for name in self.groups if name not in home), opponent)
        frozen = self.frozen | others if replaces_frozen else others | self.frozen
        return self.model_copy(update={"frozen": frozen, "lead": [name for name in self.lead if name in home]})

    def stored(self) -> dict[str, Any]:
        """What a saved policy must know of it."""
        return {name: {"members": self.groups[name], "player": one.plain()} for name, one in self.frozen.items()}

    def meaning_of_return(self) -> dict[str, Any]:
        """Returns can be compared only where this is the same."""
        opponents = {name: one.plain() for name, one in self.frozen.items() if self.has_fixed_opponents}
        return {"lead": self.lead, "opponents": opponents} if self.sides else {}

    def caption(self) -> str:
        played = (f"{name} is played by {getattr(one, 'policy', one.name)}" for name, one in self.frozen.items())
        against = "" if self.has_fixed_opponents else " against random opponents"
        whose = [f"the return is that of {listed(self.lead)}{against}"] if self.sides else []
        return "; ".join([*whose, *played])
