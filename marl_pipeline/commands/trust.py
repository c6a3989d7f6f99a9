"""Which of a saved policy's plug-ins may run: those that the user names, unchanged since it was scored."""

import re
from collections.abc import Collection, Mapping

from marl_pipeline.core import plugins
from marl_pipeline.core.errors import PipelineError, UnnamedPlugIn
from marl_pipeline.core.overrides import Overrides, flattened, merged, name_in
from marl_pipeline.evaluation.drivers import DriverSettings, player_from
from marl_pipeline.jobs.plug_in_prints import what_changed
from marl_pipeline.policies.scoring import PlugInPrint
from marl_pipeline.tasks.settings import names_code

_CODE_OR_FILE = re.compile(r"[:/\\]|[^\W\d]\.|\.[^\W\d]")  # as in module.Class or demand.csv, and not in 0.5


class ChangedPlugIn(PipelineError):
    pass


def trusted_task(policy: str, saved: Overrides, named: Overrides, asked: Overrides, copies: Overrides) -> Overrides:
    """The saved task, in which only the user's own settings, `named`, choose what code is loaded.

    `asked` has the keys of the task that this one command sets, and `copies` the saved task as a model carries it.
    """
    if saved.get("name", "merge") != "merge":
        return _other_task(policy, saved, named, asked, copies)
    named = named if named["name"] == "merge" else {}
    task: Overrides = saved | {"reward": {}, "metrics": named.get("metrics", {})}
    for part in ("observation", "messages"):
        if plugins.is_reference(wanted := name_in(saved.get(part))):
            if not plugins.is_reference(own := name_in(named.get(part))):
                raise _unnamed(policy, part, wanted, {f"{part}.name": name_in(copies[part])})
            task[part] = saved[part] | {"name": own}
    if plugins.is_reference(wanted := name_in(saved.get("supervisor"))):
        if _class_of(own := name_in(named.get("supervisor"))) == _class_of(wanted) and plugins.is_reference(own):
            task["supervisor"] = plugins.as_section(saved["supervisor"]) | {"name": own}
        elif name_in(asked.get("supervisor")) or not asked.get("supervisor_horizon", saved.get("supervisor_horizon")):
            task["supervisor"] = None
        else:
            choices = {"supervisor": name_in(copies["supervisor"]), "supervisor_horizon": 0}
            raise _unnamed(policy, "supervisor", wanted, choices)
    return task


def _other_task(policy: str, saved: Overrides, named: Overrides, asked: Overrides, copies: Overrides) -> Overrides:
    if names_code(saved["name"]):
        if not names_code(named["name"]):
            raise _unnamed(policy, "task", saved["name"], {"name": copies["name"]})
        saved = saved | {"name": named["name"]}
    # An environment may import or write to whatever an option names.
    own = flattened(named)
    for key, value in flattened(saved).items():
        if key != "name" and key not in flattened(asked) and own.get(key) != value and _may_name_code(value):
            need = f"{policy} was scored with task.{key}={value}, which may name code or a file, and is used"
            raise _unless_named(need, {key: flattened(copies)[key]})
    return saved


def trusted_players(
    policy: str, saved: Overrides, named: Mapping[str, DriverSettings], asked: Collection[str]
) -> dict[str, DriverSettings]:
    """Who plays the groups that the policy does not: those that it was scored with, or that this command asks for."""
    players = {name: named[name] for name in asked if name in named}
    for name, values in ((name, group["player"]) for name, group in saved.items() if name not in players):
        code = [one for one in (values["name"], name_in(values.get("encoder"))) if plugins.is_reference(one)]
        if code and not (name in named and named[name].plain() == values):
            raise UnnamedPlugIn(
                f"{policy} was scored with {name} played by the plug-in {code[0]}, whose code is run only if you name "
                f"it. Use the --params file that trained it, or add --set train.frozen.{name}=DRIVER"
            )
        players[name] = player_from(values)
    return players


def _may_name_code(value: object) -> bool:
    if isinstance(value, dict | list):
        return any(map(_may_name_code, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and bool(_CODE_OR_FILE.search(value))


def _unnamed(policy: str, kind: str, wanted: str, choices: Overrides) -> UnnamedPlugIn:
    return _unless_named(f"{policy} needs the plug-in {kind} {wanted}, whose code is run", choices)


def _unless_named(need: str, choices: Overrides) -> UnnamedPlugIn:
    flags = " or ".join(f"--set task.{key}={value}" for key, value in choices.items())
    keyword, value = next(iter(merged({}, choices).items()))
    return UnnamedPlugIn(
        f"{need} only if you name it. Use the --params file that trained it, or add {flags}\n"
        f"In Python: policy.env({keyword}={value!r})"
    )


def check_unchanged(
    policy: str, then: Mapping[str, PlugInPrint], now: Mapping[str, PlugInPrint], accepted: Collection[str]
) -> bool:
    """Refuses a plug-in that has changed, unless it is accepted. Returns whether all are as they were."""
    unchanged = True
    for key in then.keys() & now.keys():
        old, new = then[key], now[key]
        if key == "task.supervisor" and _class_of(old.name) != _class_of(new.name):
            continue  # the user has asked for another
        what = what_changed(old, new) or ("class" if _class_of(old.name) != _class_of(new.name) else None)
        if what and not {old.name, new.name} & set(accepted):
            raise ChangedPlugIn(
                f"The {what} of the plug-in {new.name} ({key}) is not that with which {policy} was trained or scored, "
                f"so its scores no longer hold. Restore it, or accept the change: --accept {new.name} or, in Python, "
                f"accept=[{new.name!r}]."
            )
        unchanged &= not what
    return unchanged


def _class_of(name: str) -> str:
    return name.rpartition(":")[2]
