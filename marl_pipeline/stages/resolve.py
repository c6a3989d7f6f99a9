"""Checks params.yaml, and writes each stage's own settings with the defaults filled in."""

from functools import partial
from pathlib import Path
from typing import Any

from marl_pipeline.config.comparisons import entrants
from marl_pipeline.config.dvc_overrides import check_dvc_overrides
from marl_pipeline.config.experiment import Experiment, load_experiment
from marl_pipeline.config.tune import digest_of_keys
from marl_pipeline.config.variants import Variant
from marl_pipeline.core.console import say
from marl_pipeline.core.files import digest_of, replacing, write_json
from marl_pipeline.core.overrides import Overrides
from marl_pipeline.core.study import Study
from marl_pipeline.evaluation.drivers import driver_from
from marl_pipeline.jobs.components import NUMERICAL_LIBRARIES
from marl_pipeline.jobs.dependencies import Dependencies, Reader, library_version
from marl_pipeline.jobs.store import JobStore
from marl_pipeline.jobs.training import run_key, training_dependencies
from marl_pipeline.pipeline import inputs
from marl_pipeline.pipeline.pulled import take_back
from marl_pipeline.tasks.extras import Description

SHOWN_VERSIONS = ("marl-pipeline", *NUMERICAL_LIBRARIES, "scipy", "altair")


def run(study: Study, store: JobStore, params: Path | None, overrides: Overrides) -> None:
    experiment = load_experiment(params, overrides)
    if params:
        check_dvc_overrides(params, experiment)
    with replacing(study.params) as draft:
        draft.write_text(experiment.text, encoding="utf-8", newline="\n")
    for note in experiment.notes:
        say(f"Warning: {note}", style="yellow")
    stages = stage_inputs(experiment)
    for given in stages:
        write_json(study.settings(given.stage), given.plain())
    if not store.force:  # now, since DVC empties a stage's folder before it runs
        take_back(study, store, stages[1])


def _identity(variant: Variant, dependencies: Dependencies) -> str:
    """Without the defaults, so that a release which adds a key leaves it as it is."""
    scored = variant.interval_condition, variant.select_condition
    plain = (one.model_copy(update={"task": Description.of(one.task).without_wording()}) for one in scored)
    parts = variant.plans[0], *plain, variant.recipe.select
    apart = {"seed", "monitor_episodes", "device"}
    chosen = [
        part.model_dump(mode="json", exclude_defaults=True, exclude=apart, serialize_as_any=True) for part in parts
    ]
    return digest_of([chosen, dependencies.users_digest])


def stage_inputs(experiment: Experiment) -> list[Any]:
    params, variants, reader = experiment.params, experiment.variants, Reader()
    runs, interval, select, test, identities = [], {}, {}, {}, {}
    for name, variant in variants.items():
        recipe, encoder = variant.recipe, variant.recipe.learner.encoder
        dependencies = training_dependencies(reader, variant.plans[0])  # its plans differ only in their seeds
        identities[name] = _identity(variant, dependencies)
        planned = partial(inputs.PlannedRun, variant=name, allow_failed=recipe.train.allow_failed)
        runs += [planned(key=run_key(plan, dependencies), plan=plan) for plan in variant.plans]
        scored = partial(inputs.ScoredVariant, seeds=recipe.train.seeds, encoder=encoder)
        interval[name] = scored(conditions=[variant.interval_condition])
        select[name] = scored(conditions=[variant.select_condition], select=recipe.select)
        scripted = [one for one in variant.test_conditions[0].task.scripted_drivers() if one not in variants]
        rivals = [
            one for one in variant.test_conditions[0].task.rivals() if one not in (*variants, *recipe.test.drivers)
        ]
        test[name] = scored(
            conditions=variant.test_conditions,
            cross_play=recipe.test.cross_play,
            baselines=recipe.test.baselines,
            drivers=recipe.test.drivers | {one: driver_from(one) for one in rivals if one in params.compare.names},
            rivals={one: driver_from(one) for one in rivals if recipe.test.baselines},
            compared_drivers=[driver for driver in scripted if driver in params.compare.names],
        )
    recipes = {name: variant.recipe.plain() for name, variant in variants.items()}
    stages = [
        inputs.TrainInput(runs=runs),
        inputs.IntervalEvalInput(variants=interval),
        inputs.SelectInput(variants=select),
        inputs.TestInput(variants=test),
        inputs.PlotInput(
            experiment=params.experiment,
            plot=params.plot,
            compare=params.compare,
            entrants=entrants(params.compare, variants),
            tuned={
                name: search.plain() | {"changed": search.digest != digest_of_keys(recipes[name], search.keys)}
                for name, search in params.tune.adopted.items()
                if name in variants
            },
            further={name: variant.test_conditions[1:] for name, variant in variants.items()},
            recipes=recipes,
            identities=identities,
            headline_conditions={name: variant.test_conditions[0] for name, variant in variants.items()},
            encoders={name: variant.recipe.learner.encoder for name, variant in variants.items()},
            versions={name.replace("_", "-"): library_version(name) for name in SHOWN_VERSIONS},
        ),
    ]
    context = inputs.Context(experiment=params.experiment, workers=params.compute.workers, ray=params.compute.ray)
    return [context, *(stage.sealed(reader) for stage in stages)]
