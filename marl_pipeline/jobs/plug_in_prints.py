"""The fingerprints of the plug-ins that a policy drives with. They do not depend on where the files lie."""

from typing import Any

from marl_pipeline.core import plugins
from marl_pipeline.core.files import digest_of
from marl_pipeline.core.fingerprint import fingerprint
from marl_pipeline.evaluation.cast import Cast
from marl_pipeline.jobs.dependencies import Reader
from marl_pipeline.policies.scoring import PlugInPrint
from marl_pipeline.policies.settings import EncoderSettings
from marl_pipeline.tasks.settings import TaskSettings, names_code

ENCODER, FROZEN = "learner.encoder", "train.frozen"


def prints_of(task: TaskSettings | None, encoder: EncoderSettings, cast: Cast | None = None) -> dict[str, PlugInPrint]:
    """By the key that names each. A reward or a metric changes nothing that the policy does."""
    parts = {ENCODER: encoder} | {f"task.{key}": part for key, part in (task.for_scoring() if task else ())}
    lists = {key: values for key, values in parts.items() if isinstance(values, list)}
    parts |= {f"{key}.{place}": part for key, values in lists.items() for place, part in enumerate(values)}
    named = {
        key: part for key, part in parts.items() if isinstance(part, plugins.PlugIn) and plugins.is_reference(part.name)
    }
    if task and names_code(task.name):
        named["task"] = task
    for name, player in cast.frozen.items() if cast else ():
        if plugins.is_reference(player.name) or plugins.listed_files(player):
            named[f"{FROZEN}.{name}"] = player
    return {key: _print_of(part) for key, part in named.items()}


def plain_prints(task: TaskSettings, encoder: EncoderSettings, cast: Cast | None = None) -> dict[str, Any]:
    return {key: one.model_dump() for key, one in prints_of(task, encoder, cast).items()}


def _print_of(plug_in: plugins.PlugIn) -> PlugInPrint:
    found = Reader(nested=False).of_users(plug_in)
    code = [fingerprint(file.read_bytes()).digest for file in found.modules]
    # Of the installed packages, only one that is the plug-in counts. The others may be upgraded.
    code += [found.digests.get(f"the package {plug_in.name.partition(':')[0].partition('.')[0]}", "")]
    data = [digest for role, digest in found.digests.items() if "'s file " in role]
    keys = {key: value for key, value in plugins.as_section(plug_in.plain()).items() if key != "name"}
    return PlugInPrint(
        name=plug_in.name, code=digest_of(sorted(code)), keys=digest_of(keys), data=digest_of(sorted(data))
    )


def what_changed(then: PlugInPrint, now: PlugInPrint) -> str | None:
    """Other keys may name other data, and whoever set them knows that."""
    if then.code != now.code:
        return "code"
    return "data" if then.keys == now.keys and then.data != now.data else None
