"""`export`: a policy as an ONNX file that says what it must be given, and what it scores."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from marl_pipeline.commands.loaded_policy import LoadedPolicy
from marl_pipeline.core.actions import forms_of
from marl_pipeline.core.console import say
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.files import slug
from marl_pipeline.core.interfaces import Spaces
from marl_pipeline.core.wording import listed, plural
from marl_pipeline.evaluation.rollout import evaluate
from marl_pipeline.evaluation.settings import Condition
from marl_pipeline.evaluation.summary import Summary, in_words, known, summarize
from marl_pipeline.policies.groups import GroupPolicy
from marl_pipeline.policies.onnx_file import check_fits_onnx, write_onnx
from marl_pipeline.policies.policy import BasePolicy, Policy
from marl_pipeline.tasks.extras import Description, Supervision


class _Part(NamedTuple):
    file: Path
    network: Policy
    spaces: Spaces
    columns: Sequence[int]  # of the task's observation
    metadata: dict[str, Any]


def _parts(policy: Policy | GroupPolicy, spaces: Spaces, path: Path) -> Iterator[_Part]:
    """A file for each group."""
    if isinstance(policy, Policy):
        yield _Part(path, policy, spaces, range(spaces.observation_size), {})
        return
    for name, group in (policy.settings.groups or {}).items():
        file, told = path.with_stem(f"{path.stem}-{slug(name)}"), {"group": {"name": name, "members": group.members}}
        yield _Part(file, policy.groups[name], group.policy.spaces, group.columns(), told)


def export_policy(loaded: LoadedPolicy, path: Path) -> None:
    """`loaded` has the validation scenes on which the file's score is measured."""
    if not isinstance(loaded.actor, Policy | GroupPolicy):
        raise PipelineError(f"{loaded.description} is not a network, so it cannot be exported.")
    if path.suffix.lower() != ".onnx":
        raise PipelineError(f"--out must end in .onnx, not {path.name}.")
    if not find_spec("onnxscript"):
        raise PipelineError("Exporting needs the `onnx` extra: pip install onnx onnxscript.")
    condition = loaded.condition.model_copy(
        update={"task": (task := Supervision.of(loaded.condition.task).network_alone())}
    )
    policy = loaded.actor.for_spaces(task.spaces())
    parts = list(_parts(policy, task.spaces(), path))
    for part in parts:
        check_fits_onnx(part.spaces)
    score, words = _score(loaded, policy, condition), Description.of(task)
    names = words.feature_names()
    for file, network, spaces, columns, more in parts:
        settings = network.settings
        observation: dict[str, Any] = {"size": spaces.observation_size}
        if spaces.images:
            observation["images"] = list(map(asdict, spaces.images))
        else:
            observation["features"] = [names[column] for column in columns]
        metadata = more | {
            "observation": observation,
            "actions": {
                "names": words.action_names()[: spaces.actions],
                "bounds": spaces.bounds,
                "forms": [asdict(form) for form in forms_of(spaces)],
                "chosen": condition.actions,
            },
            "memory": settings.memory and settings.memory.plain() | {"features": settings.memory_features},
            "supervisor": {"name": policy.scoring.supervisor, "settings": policy.scoring.supervision},
            "task": task.for_scoring().plain(),
            "score": {"split": condition.split, "first_scene": condition.first_scene, **score},
            "origin": {key: loaded.labels[key] for key in ("run_seed", "checkpoint")},
        }
        texts = {key: json.dumps(value, ensure_ascii=False) for key, value in metadata.items()}
        write_onnx(network, spaces, condition.actions == "sampled", file, texts)
    say(f"Wrote {loaded.description} to {listed([str(part.file) for part in parts])}", style="bold")
    if task != loaded.condition.task:
        own = Description.of(loaded.condition.task).caption()
        say(f"The file holds the network alone. The policy's own task is: {own}.")
    say(f"The file's score ({condition.caption()}; {condition.actions} actions): {in_words(score)}.")


def _score(loaded: LoadedPolicy, policy: BasePolicy, condition: Condition) -> Summary:
    """The one that the policy holds, if that is of exactly this, and otherwise a new one."""
    scoring, task = policy.scoring, condition.task
    stated = scoring.settings, scoring.actions, scoring.discount, scoring.frozen
    asked = task.plain(), condition.actions, condition.discount, condition.cast.stored() if condition.cast else {}
    if scoring.validation and loaded.same_plug_ins and stated == asked:
        return scoring.validation
    say(f"Scoring the network on {plural(condition.episodes, 'validation scene')}")
    return known(summarize(evaluate(policy, condition), condition.metrics))
