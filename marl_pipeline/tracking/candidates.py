"""A table of the current candidates, in which people sort and pick."""

from typing import Any

from marl_pipeline.policies.scoring import Scoring
from marl_pipeline.tracking.keyed_run import KeyedRun
from marl_pipeline.tracking.models import scoring_tags, validation_metrics
from marl_pipeline.tracking.runs import TrackedRun
from marl_pipeline.tracking.store import Store, every


def candidates_experiment(experiment: str) -> str:
    return f"{experiment} candidates"


SUPERSEDED = " (superseded)"


def list_candidate(
    experiment: str, run: TrackedRun, candidate: dict[str, Any], scoring: Scoring, model_id: str, selected: bool
) -> str:
    """Give the model a row in a table of runs, since the UI's table of models cannot be sorted by a metric."""
    seed, checkpoint = run.plan.seed, candidate["checkpoint"]
    params = {"variant": run.variant, "seed": seed, "checkpoint": checkpoint, "trained_on": run.plan.task.describe()}
    name = f"{run.variant} seed {seed} at {checkpoint}"
    row = KeyedRun(run.store, candidates_experiment(experiment), model_id, name, params, {"pin": candidate["pin"]})
    row.log_metrics(validation_metrics(candidate, run.declared))
    link = f"[Open the model](#/experiments/{run.experiment_id}/models/{model_id}) to register it."
    row.set_tags({"selected": str(selected).lower(), "mlflow.note.content": link, **scoring_tags(scoring)})
    row.set_tags({"current": "true", "mlflow.runName": row.tags["mlflow.runName"].removesuffix(SUPERSEDED)})
    row.set_status("FINISHED")
    return str(row.id)


def supersede_others(store: Store, experiment: str, current_rows: set[str]) -> None:
    """Mark this study's earlier rows, whose scores come from other settings. Nobody else's are touched."""
    client, origin = store.client, store.origin
    for row in list(every(client.search_runs, [store.experiment_id(candidates_experiment(experiment))])):
        tags = row.data.tags
        ours = tags.get("study", ".") == origin.study and not (origin.dvc_experiment or "dvc_experiment" in tags)
        if ours and "pin" in tags and tags.get("current") != "false" and row.info.run_id not in current_rows:
            client.update_run(row.info.run_id, name=row.info.run_name.removesuffix(SUPERSEDED) + SUPERSEDED)
            client.set_tag(row.info.run_id, "current", "false")
