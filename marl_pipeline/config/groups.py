"""From `learner.groups` and `train.frozen` to who learns together, and who is scored apart."""

from collections.abc import Callable, Mapping, Sequence

from marl_pipeline.config.problems import BadSettings, Problem, one_of
from marl_pipeline.core.interfaces import Agent, without_number
from marl_pipeline.evaluation.cast import Cast, Groups, members_of
from marl_pipeline.evaluation.drivers import DriverSettings
from marl_pipeline.learners.settings import LearnerSettings
from marl_pipeline.tasks.extras import Scenario
from marl_pipeline.tasks.settings import TaskSettings

GROUPS = "learner", "groups"
Frozen = Mapping[str, DriverSettings]


def _by(agents: Sequence[Agent], key: Callable[[Agent], str]) -> Groups:
    return {name: [name] for name in map(key, agents)}


def _by_stem(agents: Sequence[Agent]) -> Groups:
    groups: Groups = {}
    for agent in agents:
        members = groups.setdefault(without_number(agent.name), [])
        members += [agent.role] if agent.role not in members else []
    return groups


def asked_groups(learner: LearnerSettings, task: TaskSettings, frozen: Frozen) -> Groups:
    """Frozen ones included. Empty if all agents share one policy."""
    agents, asked = task.listed_agents(), learner.groups
    if asked == "shared" or not (agents or asked):
        return {}
    if not agents:
        raise BadSettings(Problem(GROUPS, f"needs named agents, and {task.name} has no listed_agents()."))
    if isinstance(asked, dict):
        _check_members(asked, agents)
        members = members_of(asked, agents)  # in the agents' order, since a key does not hold that of a mapping
        groups = {name: asked[name] for name in sorted(asked, key=lambda name: agents.index(members[name][0]))}
    elif asked == "each":
        groups = _by(agents, lambda agent: agent.name)
    elif asked == "by_name" or frozen:
        groups = _by(agents, lambda agent: agent.role)
    elif learner.mixes_agents and not Scenario.of(task).sides():  # it is there to mix the whole team
        return {}
    else:
        groups = _by_stem(agents)
    return groups if len(groups) > 1 else {}


def _check_members(groups: Groups, agents: Sequence[Agent]) -> None:
    known, seen = dict.fromkeys([*(agent.role for agent in agents), *(agent.name for agent in agents)]), set()
    for name, members in groups.items():
        for member in members:
            if member not in known:
                raise BadSettings(Problem((*GROUPS, name), f"as an agent's name or role, {one_of(member, known)}"))
            if member in seen:
                raise BadSettings(Problem((*GROUPS, name), f"{member} is listed twice."))
            seen.add(member)
    for agent in (agent for agent in agents if not agent.is_among(seen)):
        raise BadSettings(Problem(GROUPS, f"no group has {agent.name}. List it, or its role, {agent.role}."))
    for name in (name for name, own in members_of(groups, agents).items() if not own):
        raise BadSettings(Problem((*GROUPS, name), "has no agent, since other groups list them all by name."))


def learning_groups(learner: LearnerSettings, task: TaskSettings, frozen: Frozen) -> Groups:
    groups = asked_groups(learner, task, frozen)
    for name, driver in frozen.items():
        if name not in groups:
            why = f"as a group, {one_of(name, groups)}" if groups else "is no group, since all agents share one policy."
            raise BadSettings(Problem(("train", "frozen", name), why))
        if reason := driver.why_unfit(task):
            raise BadSettings(Problem(("train", "frozen", name), reason))
    if frozen and frozen.keys() == groups.keys():
        raise BadSettings(Problem(("train", "frozen"), "leaves no group to learn."))
    return {name: members for name, members in groups.items() if name not in frozen}


def cast_of(task: TaskSettings, groups: Groups, frozen: Frozen) -> Cast | None:
    """Without groups, the roles are still scored apart."""
    agents, sides = task.listed_agents(), Scenario.of(task).sides()
    side_of = {agent.name: place for agent in agents for place, side in enumerate(sides) if agent.is_among(side)}
    scored: dict[str, list[Agent]] = {}
    reported, players = Groups(), dict[str, DriverSettings]()
    for name, members in members_of(groups := groups or _by_stem(agents), agents).items():
        for part, own in _on_one_side({name: groups[name]}, members, side_of).items():
            reported[part], scored[part] = own, members_of({part: own}, members)[part]
            players |= {part: frozen[name]} if name in frozen else {}
    if len(reported) < 2:
        return None
    if not sides:
        return Cast(groups=reported, frozen=players)
    learning = {name: members for name, members in scored.items() if name not in players}
    role = next(iter(learning.values()))[0].role
    return Cast(
        groups=reported,
        sides=[[name for name in scored if side_of[scored[name][0].name] == place] for place in range(len(sides))],
        lead=[name for name, members in learning.items() if members[0].role == role],
        frozen=players,
    )


def check_all_are_cast(task: TaskSettings, cast: Cast | None, where: str) -> None:
    for agent in task.listed_agents():
        if cast and not any(map(agent.is_among, cast.groups.values())):
            raise BadSettings(Problem((), f"no group of learner.groups has {agent.name}, who appears in {where}."))


def _on_one_side(group: Groups, members: Sequence[Agent], side_of: Mapping[str, int]) -> Groups:
    """The group itself or, if it has opponents within it, its roles or else its agents."""
    for groups in (group, _by(members, lambda agent: agent.role)):
        if all(len({side_of.get(one.name) for one in own}) < 2 for own in members_of(groups, members).values()):
            return groups
    return _by(members, lambda agent: agent.name)
