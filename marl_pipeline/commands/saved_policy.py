"""Opens a saved policy for a user, and finds the task that it was scored in."""

import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any

from marl_pipeline import migrations, pretrained
from marl_pipeline.commands.policy_settings import LayeredSettings
from marl_pipeline.commands.trust import ChangedPlugIn, check_unchanged, trusted_players, trusted_task
from marl_pipeline.config.groups import cast_of
from marl_pipeline.core.errors import PipelineError, UnnamedPlugIn
from marl_pipeline.core.overrides import Overrides, as_plain
from marl_pipeline.core.study import Study, params_file
from marl_pipeline.evaluation.cast_batch import divide
from marl_pipeline.evaluation.settings import Condition
from marl_pipeline.jobs.plug_in_prints import FROZEN, prints_of
from marl_pipeline.policies import saved
from marl_pipeline.policies.card import read_card
from marl_pipeline.policies.groups import GroupPolicy
from marl_pipeline.policies.policy import BasePolicy, Policy
from marl_pipeline.policies.scoring import scoring_of
from marl_pipeline.policies.settings import encoder_from
from marl_pipeline.serving import carried
from marl_pipeline.tasks.extras import Checks
from marl_pipeline.tasks.settings import task_from
from marl_pipeline.tracking.registry import fetch_policy
from marl_pipeline.tracking.store import Store


@dataclass(frozen=True)
class SavedSource:
    name: str
    identity: str
    origin: dict[str, Any]  # how it was trained
    accepted: tuple[str, ...]  # the plug-ins that may have changed
    is_shipped: bool
    copies: Path | None  # of its plug-ins, if it lies in a downloaded model

    def accepting(self, more: Collection[str]) -> "SavedSource":
        return replace(self, accepted=(*self.accepted, *([more] if isinstance(more, str) else more or ())))

    @contextmanager
    def saying_where(self) -> Iterator[None]:
        try:
            yield
        except UnnamedPlugIn as error:
            if not self.copies or self.copies == Path.cwd():
                raise
            raise UnnamedPlugIn(f"{error}\nTo use the model's own copies, do that in {self.copies}") from None

    def env(self, policy: BasePolicy, split: str, task: Overrides) -> Any:
        # The settings here are read only to learn which plug-ins the user trusts, or what an older policy lacks.
        is_whole = policy.scoring.settings is not None
        params = params_file() if policy.scoring.plug_ins or policy.scoring.frozen or not is_whole else None
        settings = LayeredSettings(params, {"task": as_plain(task)} if task else {})
        condition = self.condition(policy, settings, follows_file=not is_whole)[0]
        scored = condition.task.changed(settings.task_keys)  # again, since scoring drops the training reward's keys
        frozen = condition.cast.stored() if condition.cast else {}
        return divide(resolve_name(scored.parallel_env)(scored, split), policy, frozen)

    def condition(
        self, policy: BasePolicy, settings: LayeredSettings, follows_file: bool = True
    ) -> tuple[Condition, bool]:
        """Its own task, as the settings change it, and whether its plug-ins are all as they were."""
        scoring, settings = policy.scoring, settings.of_variant(policy.scoring.variant)
        recipe, stored = settings.recipe(), scoring.settings or self._task_of_training(policy)
        if stored:
            named = settings.scored_task(recipe)
            copies = carried.relocated(stored, self.copies, from_inside=True) if self.copies else stored
            with self.saying_where():
                own = trusted_task(self.name, stored, named.plain(), settings.task_keys, copies)
            follows_file &= not self.is_shipped and named.name == own.get("name", "merge")
            recipe = settings.recipe_for(own, scoring, follows_file)
        players = trusted_players(self.name, scoring.frozen, recipe.train.frozen, settings.frozen_keys)
        groups = {name: group.members for name, group in (policy.settings.groups or {}).items()}
        groups |= {name: group["members"] for name, group in scoring.frozen.items()}
        for name in players.keys() - groups.keys():
            raise PipelineError(f"train.frozen: {self.name} has no group {name}.")
        condition = settings.condition(recipe, lambda task: cast_of(task, groups, players)).played_by(policy.settings)
        task = condition.task
        if not policy.settings.serves(spaces := task.spaces()):
            raise PipelineError(f"{self.name} needs {policy.settings.spaces}, but the task has {spaces}.")
        is_spared = stored and Checks.of(task_from(own)).why_refused() == Checks.of(task).why_refused()
        if reason := Checks.of(task).why_unscorable() or (not is_spared and Checks.of(task).why_refused()):
            raise PipelineError(f"{self.name}: {reason}")
        now = prints_of(task, encoder_from(policy.settings.encoder), condition.cast)
        now = {key: one for key, one in now.items() if key.removeprefix(f"{FROZEN}.") not in settings.frozen_keys}
        return condition, check_unchanged(self.name, scoring.plug_ins, now, self.accepted)

    def _task_of_training(self, policy: BasePolicy) -> Overrides:
        task, scoring = self.origin.get("task") or {}, policy.scoring
        if scoring.task and "supervisor_horizon" in task:  # it is known what it was scored under
            return task | {"supervisor_horizon": 0} | scoring.supervision
        return task


def open_policy(
    study: Study, name: str, encoder_of: Callable[[str | None], str | None], accepted: Collection[str]
) -> Policy | GroupPolicy:
    """From a path, a shipped name or a `models:/` address. `encoder_of` a variant is the one that the user names."""
    with TemporaryDirectory() as scratch:
        folder, tags = pretrained.locate(name), dict[str, str]()
        if name.startswith("models:/"):
            folder, tags = fetch_policy(Store(study), name, Path(scratch))
        scoring, card = scoring_of(folder), read_card(folder)
        scoring.variant = scoring.variant or tags.get("variant")
        copies = Path(name, "artifacts", carried.FOLDER).resolve()
        is_shipped = pretrained.is_pretrained(name)
        source = SavedSource(name, card.identity, card.origin, (), is_shipped, copies if copies.is_dir() else None)
        with source.saying_where():
            policy = saved.load_policy(folder, encoder_of(scoring.variant))
    policy.scoring, policy.source = scoring, (source := source.accepting(accepted))
    check_unchanged(name, scoring.plug_ins, prints_of(None, encoder_from(policy.settings.encoder)), source.accepted)
    return policy


def hold_to_its_task(policy: BasePolicy) -> None:
    """If that can be run here, refuse a changed plug-in of it, and give an older policy the form of its actions."""
    source = policy.source
    assert isinstance(source, SavedSource)
    is_older, spaces = not migrations.knows_its_actions(source.origin), None
    if is_older and migrations.is_inside_a_model(Path(source.name)):
        spaces = replace(policy.settings.spaces, masked=False)  # its model acts as it did, wherever it is run
    elif is_older or any(key.startswith("task") for key in policy.scoring.plug_ins):
        try:
            spaces = source.condition(policy, LayeredSettings(params_file(), {}), is_older)[0].task.spaces()
        except ChangedPlugIn:
            raise
        except PipelineError:
            spaces = replace(policy.settings.spaces, masked=False)
            if is_older:
                warnings.warn(migrations.ACTIONS_UNKNOWN.format(source.name), stacklevel=4)
    if is_older:
        policy.settings = policy.settings.model_copy(update={"spaces": spaces})
