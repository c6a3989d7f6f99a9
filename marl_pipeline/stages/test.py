"""Scores the selected policies on test scenes: the headline results. Nothing is chosen by them."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from marl_pipeline.core.console import say
from marl_pipeline.core.files import digest_of, read_json, write_json
from marl_pipeline.core.study import Study
from marl_pipeline.core.tables import write_table
from marl_pipeline.core.wording import plural
from marl_pipeline.evaluation import cautions, headline
from marl_pipeline.evaluation.ledger import Ledger
from marl_pipeline.evaluation.settings import CROSS_PLAY, Condition
from marl_pipeline.jobs.runner import Runner
from marl_pipeline.jobs.scoring import Request
from marl_pipeline.pipeline.inputs import PlotInput, ScoredVariant, TestInput
from marl_pipeline.pipeline.outputs import publishing
from marl_pipeline.pipeline.upstream import Run, compute_scores, runs_in_results, write_episodes
from marl_pipeline.report.tables import conditions_table
from marl_pipeline.report.text_table import show_table


def requests_by_file(given: TestInput, runs: list[Run]) -> dict[str, list[Request]]:
    files: dict[str, list[Request]] = {
        "episodes": [],
        "last_checkpoints": [],
        "baselines": [],
        "baseline_conditions": [],
        CROSS_PLAY: [],
    }
    for run, variant in ((run, given.variants[run.variant]) for run in runs):
        chosen = run.chosen.get("checkpoint")
        shares = [condition.share_of(variant.seeds.index(run.seed)) for condition in variant.conditions]
        files["episodes"] += [run.request(variant, chosen, one, f", {one.name}") for one in shares]
        files["last_checkpoints"].append(
            run.request(variant, run.checkpoints[-1], variant.conditions[0], ", last checkpoint")
        )
    for name, variant in ((name, given.variants[name]) for name in dict.fromkeys(run.variant for run in runs)):
        first, *further = variant.conditions
        files[CROSS_PLAY] += _cross_play(variant, [run for run in runs if run.variant == name])
        everywhere: dict[str, Any] = {driver: driver for driver in variant.compared_drivers} | variant.drivers
        scripted = {driver: driver for driver in first.task.scripted_drivers() if variant.baselines}
        files["baselines"] += _of_drivers(name, variant.rivals | variant.drivers | scripted | everywhere, first, "")
        for condition in further:
            files["baseline_conditions"] += _of_drivers(name, everywhere, condition, f", {condition.name}")
    return files


def _cross_play(variant: ScoredVariant, runs: list[Run]) -> Iterator[Request]:
    """Each side of each run against the other sides of each."""
    headline, cast = variant.conditions[0], variant.conditions[0].cast
    if not (cast and variant.cross_play and len(runs) > 1) or cast.has_fixed_opponents:
        return
    for side in cast.tried_sides:
        own = {"episodes": min(variant.cross_play, headline.episodes), "cast": cast.model_copy(update={"home": side})}
        condition = headline.model_copy(update={"name": CROSS_PLAY, **own})
        requests = [run.request(variant, run.chosen.get("checkpoint"), condition, f", {side[0]}") for run in runs]
        for ours, theirs in product(requests, repeat=2):
            seed = theirs.labels["run_seed"]
            yield ours._replace(
                name=f"{ours.name} against seed {seed}",
                labels=ours.labels | {"side": side[0], "opponent_seed": seed},
                identity=ours.identity and theirs.identity and digest_of([ours.identity, theirs.identity]),
                opponent=theirs.policy,
            )


def _of_drivers(variant: str, drivers: dict[str, Any], condition: Condition, what: str) -> list[Request]:
    return [
        Request(f"{variant}, driver {driver}{what}", {"variant": variant, "driver": driver}, condition, actor)
        for driver, actor in drivers.items()
    ]


def requests(given: TestInput, runs: list[Run]) -> list[Request]:
    return [request for group in requests_by_file(given, runs).values() for request in group]


def run(study: Study, runner: Runner) -> None:
    given = TestInput.read(study)
    given.check_seal()
    runs = runs_in_results(study, given)
    by_file = requests_by_file(given, runs)
    wanted = [request for group in by_file.values() for request in group]
    policies = [
        (request.condition, str(request.identity)) for request in wanted if request.policy and not request.opponent
    ]
    Ledger(study).enter(policies, PlotInput.read(study).declaration)  # before anyone can have seen a score
    scores = compute_scores(runner, given.stage, wanted, f"{plural(len(runs), 'selected checkpoint')} on test scenes")
    selection, files = read_json(study.selection), [file for file, group in by_file.items() for _ in group]
    with publishing(study, given) as draft:
        episodes = write_episodes(draft, scores, scores.tables(), files)["episodes"]
        summaries = headline.summaries(episodes, selection, given.metrics, given.other_horizons)
        for file, table in summaries.items():
            write_table(draft / f"{file}.csv", table)
    write_json(study.metrics, headline.metrics(summaries["conditions"], selection))
    for name, record in selection.items():
        if failure := cautions.failure_to_learn(name, record["runs"]):
            say(failure, style="bold red")
    show_table(conditions_table(summaries["conditions"], given.metrics))
    for name, variant in given.variants.items():
        if (cast := variant.conditions[0].cast) and cast.caption():
            say(f"In {name}, {cast.caption()}.", style="dim")
