"""What `tune` searches for each variant. A space is checked as a whole before anything trains."""

from dataclasses import dataclass, replace
from typing import Any

from marl_pipeline.config import limits
from marl_pipeline.config.experiment import Experiment
from marl_pipeline.config.idle_keys import idle_in, reason_for
from marl_pipeline.config.params import Recipe
from marl_pipeline.config.problems import BadSettings, Problem, dotted, one_of, under
from marl_pipeline.config.tune import Range
from marl_pipeline.config.variants import Variant, plan_variant
from marl_pipeline.core.overrides import Overrides, flattened, merged
from marl_pipeline.tasks.extras import Scenario

SPACE, FIXED = ("tune", "space"), ("tune", "fixed")
_NOT_SEARCHED = {
    "test": "tuning never touches the test",
    "train.seeds": "trials have seeds of their own",
    **dict.fromkeys(
        ("select", "interval_eval", "evaluation.task", "evaluation.discount", "task.metrics", "learner.constraints"),
        "it defines the score, so the most flattering value would win",
    ),
}


@dataclass(frozen=True)
class SearchSpace:
    start: Variant
    values: dict[str, Any]  # the variant's sections as they were written, so that defaults follow a searched key
    device: str
    dimensions: dict[str, Range | list[Any]]
    whole: frozenset[str] = frozenset()  # the keys that take whole numbers

    def variant_with(self, values: Overrides) -> Variant:
        """Raises `BadSettings`."""
        with under():
            recipe = Recipe.model_validate(merged(self.values, values, clear=True))
            limits.check_rollout(recipe)
            variant = plan_variant(recipe, self.device)
        if _what_is_scored(variant) != _what_is_scored(self.start):
            reason = "changes the scenes that are scored, so the easiest would win. Fix those in evaluation.task."
            raise BadSettings(Problem((), reason))
        return variant


def _what_is_scored(variant: Variant) -> list[Any]:
    condition, task = variant.select_condition, variant.select_condition.task
    effective = Scenario.of(task).effective_settings()
    return [
        condition.scenario_settings(),
        condition.cast.stored() if condition.cast else {},
        *(effective.get(key) for key in ("backend", "sumo", "metrics")),
        [(effective.get("messages") or {}).get(key) for key in ("range", "loss", "delay")],
    ]


def search_spaces(experiment: Experiment) -> dict[str, SearchSpace]:
    fixed = experiment.params.tune.fixed
    for name in fixed:
        if name not in experiment.variants:
            raise BadSettings(Problem(FIXED, f"the variant {one_of(name, experiment.variants)}"))
    own: dict[str, dict[str, Any]] = {name: {} for name in experiment.variants if name not in fixed}
    if not own:
        raise BadSettings(Problem(FIXED, "leaves no variant to search."))
    for key, dimension in experiment.params.tune.space.items():
        names = list(own)
        with under(*SPACE, key):
            if key.startswith("variants."):
                names = sorted((one for one in experiment.variants if key.startswith(f"variants.{one}.")), key=len)[-1:]
                if not names:
                    raise BadSettings(Problem((), f"the variant {one_of(key.split('.')[1], own)}"))
                if names[0] in fixed:
                    raise BadSettings(Problem((), f"cannot be searched: {names[0]} is in tune.fixed."))
                key = key.removeprefix(f"variants.{names[0]}.")
            for choice in dimension if isinstance(dimension, list) else [0]:
                for leaf in flattened(merged({}, {key: choice})):
                    _check_searchable(leaf)
        for name in names:
            if len(names) == 1 or key not in own[name]:  # a variant's own range comes first
                own[name][key] = dimension
    spaces = {}
    for name, dimensions in own.items():
        if not dimensions:
            reason = "is empty. Give it a key, such as learner.learning_rate: {low: 1e-4, high: 1e-2, log: true}."
            unfair = f"has no key for {name}, and every variant gets the same search, unless tune.fixed lists it."
            raise BadSettings(Problem(SPACE, unfair if experiment.params.tune.space else reason))
        start, device = experiment.variants[name], experiment.params.compute.device
        space = SearchSpace(start, experiment.written[name], device, dimensions)
        spaces[name] = _checked(space, f" for {name}" if len(own) > 1 else "")
    return spaces


def _check_searchable(key: str) -> None:
    if (section := key.partition(".")[0]) not in Recipe.model_fields:
        raise BadSettings(Problem((), f"the section {one_of(section, list(Recipe.model_fields)[:-1])}"))
    for fixed, reason in _NOT_SEARCHED.items():
        if f"{key}.".startswith(f"{fixed}."):
            raise BadSettings(Problem((), f"cannot be searched: {reason}."))


def _checked(space: SearchSpace, whose: str) -> SearchSpace:
    """Try each end and choice. Keys may depend on each other, so one that fails alone is tried beside the others'."""
    ends = {key: _ends(dimension) for key, dimension in space.dimensions.items()}
    contexts = [{}, *({key: values[place] for key, values in ends.items()} for place in (0, -1))]
    whole = set()
    for key, value in ((key, value) for key, values in ends.items() for value in values):
        errors = []
        for context in contexts:
            try:
                recipe = (variant := space.variant_with(context | {key: value})).recipe
                if reason := reason_for(key, idle_in(variant)):
                    raise BadSettings(Problem((), f"would do nothing, since {reason}."))
            except BadSettings as error:
                errors.append(error)
                continue
            if isinstance(space.dimensions[key], Range) and not _takes_fractions(space, context, key, recipe):
                whole.add(key)
            break
        else:
            hint = " To search it for some variants only, write variants.NAME. before it." if whose else ""
            raise BadSettings(Problem((*SPACE, key), f"{value!r} cannot be used{whose}. {in_words(errors[0])}{hint}"))
    return replace(space, whole=frozenset(whole))


def _ends(dimension: Range | list[Any]) -> list[Any]:
    if isinstance(dimension, list):
        return dimension
    return [int(end) if end.is_integer() else end for end in (dimension.low, dimension.high)]


def _takes_fractions(space: SearchSpace, context: Overrides, key: str, recipe: Recipe) -> bool:
    if isinstance(flattened(recipe.plain()).get(key), float):
        return True
    try:  # a section of overrides, such as evaluation.task, keeps values as they are written
        space.variant_with(context | {key: _ends(space.dimensions[key])[0] + 0.5})
    except BadSettings:
        return False
    return True


def in_words(error: BadSettings) -> str:
    return " ".join(f"{dotted(key) or 'It'}{':' if key else ''} {message}" for key, message in error.problems)
