"""A paragraph of methods that an author can paste. It says only what the settings and the result files say."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from marl_pipeline.core import plugins
from marl_pipeline.core.metrics import CRASHED
from marl_pipeline.core.overrides import flattened
from marl_pipeline.core.wording import clipped, listed, plural
from marl_pipeline.evaluation import failed_seeds
from marl_pipeline.evaluation.drivers import BASELINES, driver_from
from marl_pipeline.evaluation.selection import Bound
from marl_pipeline.evaluation.settings import MAIN, SelectSettings
from marl_pipeline.evaluation.summary import metric_named
from marl_pipeline.learners.settings import learner_from
from marl_pipeline.policies.card import read_card
from marl_pipeline.report import opening
from marl_pipeline.report.results import Results, span
from marl_pipeline.report.verdict_views import spelt_margin
from marl_pipeline.report.verdicts import Finding
from marl_pipeline.tasks.extras import Description
from marl_pipeline.tasks.settings import task_from

LONGEST_LINE = 320  # letters
_PLUG_INS = "task", "training reward", "observation", "messages", "supervisor", "metric", "learner", "encoder"


def paragraph(results: Results, found: list[Finding], versions: dict[str, str]) -> str:
    software = listed([f"{name} {versions[name]}" for name in ("marl-pipeline", "torch") if name in versions])
    parts = (*_training(results), *_tuning(results), *_testing(results), *_comparing(results, found))
    text = " ".join([*parts, f"We used {software}."])
    for name in {
        value for recipe in results.recipes.values() for value in flattened(recipe).values() if isinstance(value, str)
    }:
        text = text.replace(name, _without_path(name)) if ".py:" in name else text
    return text


def _without_path(plug_in: str) -> str:
    return plug_in.rpartition(":")[2]


def _each(results: Results, words: Callable[[str], str]) -> str:
    """One phrase if it holds for all variants, or else each with those that it holds for."""
    groups: dict[str, list[str]] = {}
    for name in results.selection:
        groups.setdefault(words(name), []).append(results.label(name))
    if len(groups) == 1:
        return next(iter(groups))
    return listed([f"{phrase} ({', '.join(dict.fromkeys(names))})" for phrase, names in groups.items()])


def _trained_on(results: Results, variant: str) -> str:
    return clipped(Description.of(task_from(results.recipes[variant]["task"])).caption(), 2 * LONGEST_LINE)


def _learner(results: Results, variant: str) -> str:
    section = results.recipes[variant]["learner"]
    if plugins.is_reference(section["name"]):
        return _without_path(section["name"])
    called = learner_from({key: section.get(key) for key in ("name", "critic")}).described_as()
    return "IPPO (PPO with shared weights and a local critic)" if called == "ippo" else called.upper()


def _encoder(results: Results, variant: str) -> str:
    return f"the {_without_path(results.encoder(variant)).replace('_', '-')} encoder"


def overview(results: Results) -> dict[str, str]:
    """For the report's first screen."""
    parts_of = {name: _trained_on(results, name).split(", ") for name in results.selection}
    shared = [part for part in next(iter(parts_of.values())) if all(part in own for own in parts_of.values())]

    def network(name: str) -> str:
        memory = results.recipes[name]["learner"].get("memory")
        more = f" and a {memory['name']}" if memory else ""
        return f"{_learner(results, name)} with {_encoder(results, name)}{more}"

    def task(name: str) -> str:
        """After what all variants share."""
        return ", ".join(part for part in parts_of[name] if part not in shared) or "nothing more"

    def budget(name: str) -> str:
        return (
            f"{results.training(name).budget_text} for each of {plural(len(results.selection[name]['runs']), 'seed')}"
        )

    def pick(name: str) -> str:
        best = results.selection[name]["best"]
        return f"seed {best['run_seed']} after {best['checkpoint']:,} {results.training(name).unit}"

    parts: dict[str, Callable[[str], str]] = {
        "Learner": network,
        "Trained on": task,
        "For": budget,
        "Picked": pick,
    }
    lines = {heading: _each(results, words) for heading, words in parts.items()}
    differs = any(own != shared for own in parts_of.values())
    lines["Trained on"] = "; and ".join(filter(None, [", ".join(shared), lines["Trained on"] if differs else ""]))
    return {heading: clipped(line, LONGEST_LINE) for heading, line in lines.items()}


def _training(results: Results) -> Iterator[str]:
    def told(words: str) -> str:
        return _each(results, lambda name: words.format_map(results.recipes[name]["learner"]))

    def setting(name: str) -> str:
        train = results.training(name)
        extras = (
            f" after {plural(len(train.curriculum), 'earlier phase')}" if train.curriculum else "",
            " on a fixed pool of instances" if train.pool else "",
            " from a saved policy" if train.start_from else "",
        )
        return f"“{_trained_on(results, name)}”{''.join(extras)}"

    task = next(iter(results.headline_conditions.values())).task
    budgets = _each(results, lambda name: results.training(name).budget_text)
    seeds = _each(results, lambda name: plural(len(results.selection[name]["runs"]), "seed"))
    where = "" if task.name in _each(results, setting) else f"{Description.of(task).title()}, in the setting "
    yield f"We trained {_each(results, partial(_learner, results))} on {where}{_each(results, setting)}."
    yield f"Training took {budgets}, with {seeds}."
    encoders = _each(results, partial(_encoder, results))
    yield f"The networks had {encoders}, with {told('{width} hidden units')}."
    yield f"The learning rate was {told('{learning_rate:g}')}, and the discount {told('{discount:g}')}."
    for name in results.selection:
        if groups := read_card(results.study.output("select") / "best" / name).policy.groups:
            yield f"In {results.label(name)}, there was a policy for each of {listed(list(groups))}."
    if len(results.failures):
        whose = listed(list(map(results.label, results.failures["variant"].unique())))
        yield f"We left out {plural(len(results.failures), 'further run')} that failed, of {whose}."
    users: dict[str, list[str]] = {}
    for name in results.selection:
        for plug_in in _plug_ins(results.recipes[name]):
            users.setdefault(plug_in, []).append(results.label(name))
    if users:
        only = (f" ({', '.join(names)})" if len(names) < len(results.selection) else "" for names in users.values())
        yield f"As plug-ins we used {listed([plug_in + names for plug_in, names in zip(users, only, strict=True)])}."
    yield "Training, validation and test scenes are disjoint."


def _plug_ins(recipe: dict[str, Any]) -> list[str]:
    """In words. A training reward or an encoder shows in no caption."""
    found = []
    for key, value in flattened({section: recipe[section] for section in ("task", "learner", "evaluation")}).items():
        *before, role = key.removesuffix(".name").split(".")
        kind = "metric" if before[-1:] == ["metrics"] else {"reward": "training reward"}.get(role, role)
        if isinstance(value, str) and plugins.is_reference(value) and kind in _PLUG_INS:
            found.append(f"the {kind} {_without_path(value)}")
    return list(dict.fromkeys(found))


def _tuning(results: Results) -> Iterator[str]:
    def search(name: str) -> str:
        if not (done := results.tuned.get(name)):
            return "nothing"
        budget = f"{plural(done['trials'], 'trial')} of {plural(done['seeds'], 'seed')} each"
        keys = [f"the {key.removeprefix('learner.').removeprefix('task.')}" for key in done["keys"]]
        words = listed(keys).replace("_", " ").replace(".", " ")
        return f"{words} in {budget}" + (", but later changed the values" if done["changed"] else "")

    if any(name in results.tuned for name in results.selection):
        same = " for every variant" if len(results.selection) > 1 == len(set(map(search, results.selection))) else ""
        yield f"With Optuna, on separate scenes and seeds, we tuned {_each(results, search)}{same}."


def _rule(recipe: dict[str, Any], has_crashes: bool, results: Results) -> str:
    select = recipe["select"]
    if select["rule"] == "last":
        return "the last checkpoint"
    given = SelectSettings(limits=select.get("limits")).limits
    limits = [str(Bound.of(metric_named(name, results.metrics), limit)) for name, limit in given.items()]
    limit = select["rule"] == "safety_first" and has_crashes
    return (
        f"a shortlist by {recipe['interval_eval']['episodes']:,} validation scenes (the best "
        f"{plural(select['candidates'], 'checkpoint')}, the last, and the best by {select['metric']} alone), and from "
        f"that the one with the {select['goal']} {select['metric']} on {select['episodes']:,} further validation scenes"
        + (
            f" among those with at most {100 * select['max_collision_rate']:g}% collisions (or else the safest)"
            if limit
            else ""
        )
        + (f", with {listed(limits)} (or else the nearest to that)" if limits else "")
    )


def _testing(results: Results) -> Iterator[str]:
    has_crashes = CRASHED.key in results.headline_policies
    rules = _each(results, lambda name: _rule(results.recipes[name], has_crashes, results))
    yield f"From each run we selected {rules}."
    if pinned := [results.label(name) for name, record in results.selection.items() if record["best"].get("pinned")]:
        yield f"One checkpoint of {listed(pinned)} was chosen by us instead."

    def setting(name: str) -> str:
        tested = clipped(Description.of(results.headline_conditions[name].task).caption(), 2 * LONGEST_LINE)
        return "its training setting" if tested == _trained_on(results, name) else f"“{tested}”"

    yield (
        f"Each selected policy then ran {span(results.headline_policies['episodes'])} test scenes, with "
        f"{results.actions_text} actions, in {_each(results, setting)}."
    )
    yield from filter(None, [results.cast_text])
    if further := [f"“{results.label(name)}”" for name in results.conditions["condition"].unique() if name != MAIN]:
        yield f"It was also tested under {listed(further)}."
    if drivers := _drivers(results):
        yield f"On the same scenes we scored {listed(drivers)}."
    counts = _each(results, lambda name: f"{results.failed_seeds[name].count} of {results.failed_seeds[name].of}")
    bounds = _each(results, lambda name: f"{results.failed_seeds[name].upper:.0%}")
    whose = "each variant's" if len(results.selection) > 1 else "the"
    yield f"Of {whose} seeds, {counts} failed, so the rate of failure is below {bounds} with 95% confidence."
    yield failed_seeds.MEANING
    yield from filter(None, [opening.history(results)])
    if min(len(record["runs"]) for record in results.selection.values()) > 1:
        yield "We report means over seeds, with 95% intervals that cover the variation between both seeds and scenes."
    else:
        yield "We report means with 95% intervals. Where there is one seed, these cover only the scenes."


def _drivers(results: Results) -> list[str]:
    scripted, others = [], []
    for name, driver in results.baselines[["variant", "driver"]].drop_duplicates().to_numpy():
        if given := results.driver(name, driver):
            kind = driver_from(given).described_as() if given["name"] in BASELINES else _without_path(given["name"])
            others.append(f"the driver {results.label(driver)} ({kind})")
        else:
            scripted.append(results.label(driver))
    names = list(dict.fromkeys(scripted))
    return [
        *dict.fromkeys(others),
        *([f"the scripted driver{'s' if len(names) > 1 else ''} {', '.join(names)}"] if names else []),
    ]


def _comparing(results: Results, found: list[Finding]) -> Iterator[str]:
    if not any(finding.verdict.difference.is_bounded for finding in found):
        return
    metrics, margins = list(dict.fromkeys(finding.metric for finding in found)), results.compare.margins
    pairs = {finding.comparison[:2] for finding in found}
    conditions = list(dict.fromkeys(results.label(finding.comparison.condition) for finding in found))
    under = f" under the conditions {listed(conditions)}" if conditions != [results.label(MAIN)] else ""
    yield (
        f"We compared {plural(len(pairs), 'pair')} on {listed([one.noun for one in metrics])}{under}. Differences are "
        "paired by scene, and tested with Student's t at Satterthwaite's degrees of freedom over seeds and scenes"
        + (
            "; intervals for rates are widened for unseen events, as in Wilson's method"
            if any(one.is_rate for one in metrics)
            else ""
        )
        + "."
    )
    if len(found) > 1 and any(one.exploratory for one in found):
        yield f"Intervals are widened by Holm's method for these {len(found):,} comparisons."
    elif len(found) > 1:
        yield (
            f"For seeds like those that we saw, Holm's method keeps the chance of any false verdict among these "
            f"{len(found):,} comparisons to 5%."
        )
    if len(results.standing.declared) == len(found):
        yield "We declared them before these test scenes were first used."
    yield from opening.limits_of_verdicts(results, found)
    if len(results.deciding_looks) > 1:
        looks = listed(list(map(str, results.deciding_looks)))
        yield f"Undecided comparisons could gain seeds, with looks planned at {looks} seeds and Pocock's boundary."
    if margins:
        sizes = listed([spelt_margin(metric, margins[metric.name]) for metric in metrics if metric.name in margins])
        yield f"We call two sides equivalent if the interval lies within {sizes}."
