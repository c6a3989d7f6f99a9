"""Which task and scenes `evaluate` and `replay` run a policy on."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from marl_pipeline.config.experiment import explained, file_values, load_experiment
from marl_pipeline.config.params import Params
from marl_pipeline.config.problems import one_of, under
from marl_pipeline.config.variants import cast_for, headline_condition, plan_conditions
from marl_pipeline.core import plugins
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.overrides import Overrides, flattened, merged, name_in, with_variant
from marl_pipeline.evaluation.cast import Cast
from marl_pipeline.evaluation.settings import FIRST_SELECTION_SCENE, MAIN, STRESS, Condition, ConditionSettings
from marl_pipeline.policies.scoring import Scoring
from marl_pipeline.tasks.extras import Conditions
from marl_pipeline.tasks.settings import TaskSettings


@dataclass(frozen=True)
class LayeredSettings:
    """Three layers, each over the last: the file, the policy's variant, and the command line."""

    params: Path | None
    overrides: Overrides
    split: str = "test"
    condition_name: str | None = None
    variant: Overrides = field(default_factory=dict)

    def of_variant(self, name: str | None) -> Self:
        variants = merged(file_values(self.params, self.overrides), self.overrides, clear=True).get("variants")
        return replace(self, variant=(variants.get(name) if isinstance(variants, dict) else None) or {})

    def recipe(self) -> Params:
        return self._validated(merged(self._in_file(), self.overrides, clear=True))

    def recipe_for(self, task: Overrides, scoring: Scoring, follows_file: bool) -> Params:
        """With a saved policy's task and its way of scoring. If `follows_file`, what `evaluation` sets there counts."""
        in_file = self._in_file()
        asked = self.recipe().evaluation.model_dump(exclude_defaults=True) if follows_file else {}
        in_file["evaluation"] = {"actions": scoring.actions, "discount": scoring.discount} | asked
        return self._validated(merged(in_file, self.overrides, clear=True) | {"task": self._own(task)})

    def _in_file(self) -> Overrides:
        return with_variant(file_values(self.params, self.overrides), self.variant)

    def _validated(self, values: Overrides) -> Params:
        with explained(self.params, self.overrides):
            return Params.model_validate(values)

    def scored_task(self, recipe: Params) -> TaskSettings:
        with explained(self.params, self.overrides):
            with under("evaluation", "task"):
                task = recipe.task.changed(recipe.evaluation.task)
            with under("task"):
                return task.changed(self.task_keys)  # these outrank `evaluation.task`

    def condition(self, recipe: Params, cast: Callable[[TaskSettings], Cast | None] | None = None) -> Condition:
        """Without `cast`, the groups are those of the settings."""
        task = self.scored_task(recipe)
        with explained(self.params, self.overrides):
            headline = headline_condition(recipe, task, cast(task) if cast else cast_for(recipe))
        asked = flattened(merged({}, self.overrides))
        if self.condition_name not in (None, MAIN):
            headline = self._named(headline, recipe, asked)
        if self.split in ("test", headline.split):
            return headline
        # The scenes of `select`, unless the command line asks for others.
        seeds = headline.seeds if "test.seeds" in asked else None
        episodes = len(seeds) if seeds else recipe.test.episodes if "test.episodes" in asked else recipe.select.episodes
        scenes = {"first_scene": FIRST_SELECTION_SCENE, "seeds": seeds, "episodes": episodes}
        return headline.model_copy(update={"split": "validation", **scenes})

    def _own(self, task: Overrides) -> Overrides:
        """A supervisor that the command line names is turned on, even if the saved one was off. None is none."""
        keys = {key: value for key, value in self.task_keys.items() if key != "scenario"}  # `changed` applies that
        if keys.get("supervisor", ...) is None:
            return merged(task, {"supervisor_horizon": 0} | keys)
        is_off = name_in(keys.get("supervisor")) and not task.get("supervisor_horizon")
        return merged(task | {"supervisor_horizon": None} if is_off else task, keys)

    def _named(self, headline: Condition, recipe: Params, asked: Overrides) -> Condition:
        """What the command line sets outranks the condition, but for the supervisor, which a condition may switch."""
        name, listed = str(self.condition_name), recipe.test.conditions or {}
        known = dict.fromkeys([*listed, *Conditions.of(headline.task).ready(), STRESS])
        if (entry := name if name in known else name.partition("=")[0]) not in known:
            raise PipelineError(f"--condition {one_of(name, known)}")
        with explained(self.params, self.overrides):
            _, *found = plan_conditions(headline, {entry: listed.get(entry, ConditionSettings())})
            by_name = {
                condition.name: condition for condition in found or [headline.model_copy(update={"name": entry})]
            }
            if name not in by_name:
                raise PipelineError(f"--condition {one_of(name, by_name)}")
            again = {key: value for key, value in self.task_keys.items() if not key.startswith("supervisor")}
            changes: dict[str, Any] = {"task": by_name[name].task.changed(again)}
        if (point := by_name[name].point) and point.why_flat:  # a mistake, unless another variant follows the key
            load_experiment(self.params, {key: asked[key] for key in asked if key.startswith("test.conditions.")})
        if "test.seeds" in asked:
            changes |= {"seeds": headline.seeds, "episodes": headline.episodes}
        elif "test.episodes" in asked and not by_name[name].seeds:
            changes["episodes"] = headline.episodes
        return by_name[name].model_copy(update=changes)

    @property
    def frozen_keys(self) -> Overrides:
        return dict((merged({}, self.overrides).get("train") or {}).get("frozen") or {})

    @property
    def task_keys(self) -> Overrides:
        return plugins.as_section(merged({}, self.overrides, clear=True).get("task") or {})
