"""Turns INI entries into checked settings, and accounts for every entry."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from marl_pipeline.config.experiment import plan_experiment
from marl_pipeline.config.ini import keys
from marl_pipeline.config.ini.reader import Entry
from marl_pipeline.config.params import Params
from marl_pipeline.config.problems import BadSettings, Problem, dotted, nearest, under
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.overrides import flattened, merged

_HORIZON = keys.RULES["n_step"].target
_OF_A_SEPARATE_CRITIC = ("critic_hidden_size", "critic_lr")


class Setting(NamedTuple):
    value: Any
    comment: str
    source: Entry | None = None


@dataclass
class Translation:
    settings: dict[str, Setting] = field(default_factory=dict)  # by dotted key
    differing: dict[Entry, str] = field(default_factory=dict)
    dropped: dict[Entry, str] = field(default_factory=dict)
    assumed: list[str] = field(default_factory=list)

    def values(self) -> dict[str, Any]:
        return merged({}, {key: setting.value for key, setting in self.settings.items()})


def translate(entries: dict[str, Entry], defaults: Params) -> Translation:
    """`defaults` names the learner, and so says which keys exist."""
    learner, ours = defaults.learner.name, flattened(defaults.plain())
    result = Translation({"learner.name": Setting(learner, "from --learner")})
    if (switch := entries.get(keys.SUPERVISOR_SWITCH)) and not keys.is_supervised(switch):
        result.settings[_HORIZON] = Setting(0, f"{switch.key} is off", switch)
    for name, rule in keys.RULES.items():
        absent = keys.ABSENT_BY_LEARNER.get(learner, {}).get(name, rule.absent)
        if entry := entries.get(name):
            _carry(result, entry, rule, ours)
        elif absent is not None and rule.target not in result.settings and ours.get(rule.target, absent) != absent:
            result.settings[rule.target] = Setting(absent, "as in the published code")
            result.assumed.append(rule.target)
    if switch and keys.is_supervised(switch):
        horizon = result.settings[_HORIZON]
        result.settings[_HORIZON] = horizon._replace(comment=f"{switch.key}, {horizon.comment}")
    for key, (value, comment) in keys.FIXED.items():
        result.settings[key] = Setting(value, comment)
        result.assumed.append(key)
    for name, entry in entries.items():
        if name in keys.DROPPED:
            result.dropped[entry] = keys.DROPPED[name]
        elif name not in keys.KNOWN:
            close = nearest(name, keys.KNOWN, cutoff=0.75)
            result.dropped[entry] = f"not a key of the published code{f'; did you mean {close}?' if close else ''}"
    _check(result)
    return result


def _carry(result: Translation, entry: Entry, rule: keys.Rule, ours: dict[str, Any]) -> None:
    value, shared = rule.read(entry), result.settings.get("learner.shared_network")
    is_shared = shared.value if shared else ours.get("learner.shared_network")
    if rule.target not in ours:
        result.dropped[entry] = f"{ours['learner.name']} has no {rule.target}"
    elif entry.key.lower() in _OF_A_SEPARATE_CRITIC and is_shared:
        result.dropped[entry] = "the actor and the critic share one network, which takes the actor's value"
    elif earlier := result.settings.get(rule.target):
        if earlier.value != value:
            result.dropped[entry] = f"{rule.target} is already {earlier.value} ({earlier.comment})"
    else:
        result.settings[rule.target] = Setting(value, entry.key, entry)
        if rule.differs:
            usual = ours[rule.target]
            hint = f" (the default here is {usual:g})" if type(usual) in (int, float) and usual != value else ""
            result.differing[entry] = f"now {rule.target}: {rule.differs}{hint}"


def _check(result: Translation) -> None:
    try:
        with under():
            plan_experiment(result.values())
    except BadSettings as error:
        raise PipelineError("\n".join(_blame(problem, result) for problem in error.problems)) from None


def _blame(problem: Problem, result: Translation) -> str:
    """Finds the entry behind our key. A problem between keys names them in its message."""
    sources = {key: setting.source for key, setting in result.settings.items() if setting.source}
    name = dotted(problem.key)
    suspects = [key for key in sources if f"{name}.".startswith(f"{key}.")]
    suspects += [key for word in re.findall(r"\w+", problem.message) for key in sources if key.endswith(f".{word}")]
    if not suspects:
        return f"{name}: {problem.message}"
    subject = "" if f"{name}.".startswith(f"{suspects[0]}.") else f"{name}: "
    return str(sources[suspects[0]].error(f"{subject}{problem.message}"))
