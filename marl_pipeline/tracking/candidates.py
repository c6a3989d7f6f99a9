"""A table of the current candidates, in which people sort and pick."""

from typing import Any

from marl_pipeline.tracking.keyed_run import KeyedRun
from marl_pipeline.tracking.models import validation_figures
from marl_pipeline.tracking.runs import TrackedRun
from marl_pipeline.tracking.store import Store


def candidates_experiment(experiment: str) -> str:
    return f"{experiment} candidates"


def list_candidate(
    store: Store, experiment: str, run: TrackedRun, candidate: dict[str, Any], model_id: str, selected: bool
) -> str:
    """Give the model a row in a table of runs, since the UI's table of models cannot be sorted by a metric."""
    seed, checkpoint = run.plan.seed, candidate["checkpoint"]
    params = {"variant": run.variant, "seed": seed, "checkpoint": checkpoint, "trained_on": run.plan.task.describe()}
    name = f"{run.variant} seed {seed} at {checkpoint}"
    row = KeyedRun(store, candidates_experiment(experiment), model_id, name, params, {"pin": candidate["pin"]})
    row.log_figures(validation_figures(candidate))
    link = f"[Open the model](#/experiments/{run.experiment_id}/models/{model_id}) to register it."
    row.set_tags({"selected": str(selected).lower(), "mlflow.note.content": link})
    row.set_status("FINISHED")
    return str(row.id)


def unlist_others(store: Store, experiment: str, current_rows: set[str]) -> None:
    """Scores from other settings cannot be ranked with the current ones. Their models and runs stay."""
    rows = store.client.search_runs([store.experiment_id(candidates_experiment(experiment))], max_results=50_000)
    for row in rows:
        if "pin" in row.data.tags and row.info.run_id not in current_rows:
            store.client.delete_run(row.info.run_id)
