"""Mirrors the result files into MLflow. Safe to repeat, and quick when nothing has changed."""

from pathlib import Path

from marl_pipeline.core.console import say
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.files import digest_of, digest_of_text_files, read_json, write_json
from marl_pipeline.core.study import Study
from marl_pipeline.core.wording import plural
from marl_pipeline.tracking.store import Store

_EVALUATION_SECTIONS = ("evaluation", "interval_eval", "select", "test")


def run(study: Study, runner: object = None) -> None:
    store = Store(study)
    receipt = store.artifacts / ".receipts" / f"{digest_of(str(study.folder))}.json"
    if store.is_local and receipt.is_file() and read_json(receipt) == _state(study, store):
        say("track: MLflow is up to date", style="bold")
        return
    try:
        _mirror(study, store)
    except PipelineError:
        raise
    except Exception as error:  # MLflow passes on its databases' and servers' errors as they are
        raise PipelineError(
            f"MLflow did not take the results: {type(error).__name__}: {error}\n"
            "They are all in results/. When it works again, run `marl-pipeline stage track`."
        ) from error
    if store.is_local and study.in_workspace:
        write_json(receipt, _state(study, store))


def _mirror(study: Study, store: Store) -> None:
    # Imported only when there is work, since pandas alone would double the time of a check.
    from marl_pipeline.pipeline.inputs import PlotInput, TrainInput
    from marl_pipeline.tracking.mirror import Mirror
    from marl_pipeline.tracking.runs import TrackedRun

    runs, described = TrainInput.read(study).runs, PlotInput.read(study)
    say(f"track: {plural(len(runs), 'run')} to MLflow's experiment {described.experiment}", style="bold")
    mirror = Mirror(study, store, described.experiment)
    for run in runs:
        recipe = described.recipes[run.variant]
        settings = {
            f"{section}.{key}": value for section in _EVALUATION_SECTIONS for key, value in recipe[section].items()
        }
        scored_on = described.headline_conditions[run.variant].task.scored_on()  # release 0.1.0's selection lacks it
        mirror.log(TrackedRun(store, described.experiment, run.variant, run.key, run.plan), settings, scored_on)
    mirror.finish()


def _state(study: Study, store: Store) -> list[object]:
    """Differs from the receipt if the results, the code that mirrors them or the store have changed."""
    results = [study.output("interval-eval") / "curves.csv", study.selection, study.output("test") / "policies.csv"]
    code = sorted((Path(__file__).parents[1] / "tracking").glob("*.py"))
    files = [study.settings("train"), study.settings("plot"), *results, *code]
    modified = store.database.stat().st_mtime_ns if store.database.is_file() else None
    models = sum(1 for _ in store.artifacts.glob("*/models/*/artifacts/MLmodel"))
    return [digest_of_text_files(path for path in files if path.is_file()), modified, models, store.origin.identity]
