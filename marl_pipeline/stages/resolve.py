"""Checks params.yaml, and writes each stage's own settings with the defaults filled in."""

import os
import sysconfig
from functools import partial
from pathlib import Path

from marl_pipeline import plugins
from marl_pipeline.config.experiment import Experiment, load_experiment
from marl_pipeline.config.variants import Variant
from marl_pipeline.console import say
from marl_pipeline.files import digest_of, write_json
from marl_pipeline.overrides import Overrides
from marl_pipeline.stages import inputs
from marl_pipeline.stages.code_hash import NUMERICAL_LIBRARIES, code_hash, training_code, versions
from marl_pipeline.stages.work_folder import adopt_results
from marl_pipeline.study import Study
from marl_pipeline.training.settings import TrainingPlan


def run(study: Study, params: Path | None, overrides: Overrides) -> None:
    experiment = load_experiment(params, overrides)
    for note in experiment.notes:
        say(f"Warning: {note}", style="yellow")
    for stage_input in stage_inputs(experiment):
        write_json(study.settings(stage_input.stage), stage_input.plain())
        if isinstance(stage_input, inputs.TrainInput):
            adopt_results(study, stage_input.runs)  # now, since DVC empties results/train before training


def stage_inputs(experiment: Experiment) -> list[inputs.StageInput]:
    params, variants = experiment.params, experiment.variants
    runs, interval, select, test = [], {}, {}, {}
    for name, variant in variants.items():
        recipe = variant.recipe
        scored = partial(inputs.ScoredVariant, seeds=recipe.train.seeds, encoder=recipe.learner.encoder.name)
        runs += planned_runs(name, variant)
        interval[name] = scored(conditions=[variant.interval_condition])
        select[name] = scored(conditions=[variant.select_condition], select=recipe.select)
        test[name] = scored(
            conditions=variant.test_conditions, baselines=recipe.test.baselines, drivers=recipe.test.drivers
        )

    compute = params.compute
    shipped = _own_files([run.plan for run in runs], test) if compute.ray else []

    def code(stage: str, settings: object) -> str:
        encoders = [variant.recipe.learner.encoder for variant in variants.values()]
        return code_hash(stage, plugins.source_files([settings, encoders]))

    return [
        inputs.Context(experiment=params.experiment, workers=compute.workers, ray=compute.ray, files=shipped),
        inputs.TrainInput(code=code_hash("train"), runs=runs),
        inputs.IntervalEvalInput(code=code("interval-eval", interval), variants=interval),
        inputs.SelectInput(code=code("select", select), variants=select),
        inputs.TestInput(code=code("test", test), variants=test),
        inputs.PlotInput(
            code=code("plot", interval),
            experiment=params.experiment,
            plot=params.plot,
            recipes={name: variant.recipe.plain() for name, variant in variants.items()},
            headline_conditions={name: variant.test_conditions[0] for name, variant in variants.items()},
            versions=versions(("marl-pipeline", *NUMERICAL_LIBRARIES, "scipy", "altair")),
        ),
    ]


def planned_runs(name: str, variant: Variant) -> list[inputs.PlannedRun]:
    code = training_code(variant.plans[0])  # its plans differ only in their seeds
    run = partial(inputs.PlannedRun, variant=name, code=code, allow_failed=variant.recipe.train.allow_failed)
    return [run(key=digest_of([plan.plain(), code]), plan=plan) for plan in variant.plans]


def _own_files(plans: list[TrainingPlan], test: object) -> list[str]:
    """The plug-ins and other files that the settings name, apart from installed packages."""
    starts = [Path(plan.start_from) for plan in plans if plan.start_from]
    installed = [Path(sysconfig.get_path(name)).resolve() for name in ("purelib", "platlib")]
    files = plugins.source_files([plans, test, starts])
    return sorted(os.path.relpath(file) for file in files if not any(map(file.resolve().is_relative_to, installed)))
