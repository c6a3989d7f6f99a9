"""Which task and scenes `evaluate` and `replay` run a policy on."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from marl_pipeline.config.experiment import explained, file_values
from marl_pipeline.config.params import Params
from marl_pipeline.config.problems import one_of, under
from marl_pipeline.config.variants import headline_condition, plan_conditions
from marl_pipeline.core import plugins
from marl_pipeline.core.console import say
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.overrides import Overrides, flattened, merged, name_in, with_variant
from marl_pipeline.evaluation.settings import FIRST_SELECTION_SCENE, MAIN, STRESS, Condition, ConditionSettings
from marl_pipeline.tasks.merge.parts import PUBLISHED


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

    def recipe(self, own_task: Overrides | None = None) -> Params:
        in_file = with_variant(file_values(self.params, self.overrides), self.variant)
        values = merged(in_file, self.overrides, clear=True)
        with explained(self.params, self.overrides):
            return Params.model_validate(values | ({"task": self._own(own_task)} if own_task else {}))

    def condition(self, recipe: Params) -> Condition:
        with explained(self.params, self.overrides):
            with under("evaluation", "task"):
                task = recipe.task.changed(recipe.evaluation.task)
            with under("task"):
                headline = headline_condition(recipe, task.changed(self._task_keys))  # these outrank `evaluation.task`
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
        """A supervisor that the command line names is turned on, even if the saved one was off."""
        is_off = name_in(self._task_keys.get("supervisor")) and not task.get("supervisor_horizon")
        return merged(task | {"supervisor_horizon": None} if is_off else task, self._task_keys)

    def _named(self, headline: Condition, recipe: Params, asked: Overrides) -> Condition:
        """What the command line sets outranks the condition, but for the supervisor, which a condition may switch."""
        name, listed = str(self.condition_name), recipe.test.conditions or {}
        known = dict.fromkeys([*listed, *headline.task.ready_conditions(), STRESS])
        if (entry := name if name in known else name.partition("=")[0]) not in known:
            raise PipelineError(f"--condition {one_of(name, known)}")
        with explained(self.params, self.overrides):
            _, *found = plan_conditions(headline, {entry: listed.get(entry, ConditionSettings())})
            by_name = {
                condition.name: condition for condition in found or [headline.model_copy(update={"name": entry})]
            }
            if name not in by_name:
                raise PipelineError(f"--condition {one_of(name, by_name)}")
            again = {key: value for key, value in self._task_keys.items() if not key.startswith("supervisor")}
            changes: dict[str, Any] = {"task": by_name[name].task.changed(again)}
        if "test.seeds" in asked:
            changes |= {"seeds": headline.seeds, "episodes": headline.episodes}
        elif "test.episodes" in asked and not by_name[name].seeds:
            changes["episodes"] = headline.episodes
        return by_name[name].model_copy(update=changes)

    @property
    def _task_keys(self) -> Overrides:
        return plugins.as_section(merged({}, self.overrides, clear=True).get("task") or {})


def trusted_supervision(policy: str, keys: Overrides, named: Overrides, asked: Overrides) -> Overrides:
    """A saved supervisor's keys. A plug-in's code is run only if the user's settings, `named`, name it too."""
    wanted, own = name_in(keys.get("supervisor")), name_in(named.get("supervisor"))
    if not plugins.is_reference(wanted):
        return keys
    if plugins.is_reference(own) and own.rpartition(":")[2] == wanted.rpartition(":")[2]:
        return keys | {"supervisor": plugins.as_section(keys["supervisor"]) | {"name": own}}
    given = plugins.as_section(merged({}, asked).get("task") or {})
    if name_in(given.get("supervisor")) or not given.get("supervisor_horizon", keys.get("supervisor_horizon")):
        return keys | {"supervisor": None}
    raise PipelineError(
        f"{policy} comes with the plug-in supervisor {wanted}, whose code is run only if you name it. Use the --params "
        f"file that trained it, or add --set task.supervisor={wanted} or --set task.supervisor_horizon=0"
    )


def trusted_task(policy: str, saved: Overrides, named: Overrides) -> Overrides | None:
    """The saved task, without anything that could load code. None means that the user's, `named`, is to be used."""
    if saved.get("name", "merge") != "merge":
        if saved["name"] != named["name"] and named["name"] == "merge":
            raise PipelineError(
                f"{policy} was trained on {saved['name']}, whose code is run only if you name it. "
                f"Use the --params file that trained it, or add --set task.name={saved['name']}"
            )
        if changed := [f"task.{key} was {value}" for key, value in saved.items() if named.get(key) != value]:
            say(f"In this policy's training, {', '.join(changed)}.", style="yellow")
        return None
    if not saved or named["name"] != "merge":
        return None
    wanted = plugins.as_section(saved.get("observation") or {}).get("name", PUBLISHED)
    if wanted != PUBLISHED and named["observation"]["name"] == PUBLISHED:
        raise PipelineError(
            f"{policy} needs the plug-in observation {wanted}, whose code is run only if you name it. "
            f"Use the --params file that trained it, or add --set task.observation.name={wanted}"
        )
    observation = {} if wanted == PUBLISHED else saved["observation"] | {"name": named["observation"]["name"]}
    return saved | {"reward": {}, "observation": observation, "metrics": named["metrics"]}
