"""Mirrors one variant's result files into MLflow."""

from typing import Any

import pandas as pd

from marl_pipeline.core.files import digest_of, read_json, slug
from marl_pipeline.core.study import Study
from marl_pipeline.core.tables import read_table
from marl_pipeline.evaluation import cautions
from marl_pipeline.evaluation.settings import MAIN
from marl_pipeline.policies.scoring import Scoring
from marl_pipeline.tracking import candidates, models, registry
from marl_pipeline.tracking.abandoned import close_abandoned_runs
from marl_pipeline.tracking.runs import TrackedRun
from marl_pipeline.tracking.store import Store

_TEST_METRICS = ("return_std", "length_mean")


class Mirror:
    def __init__(self, study: Study, store: Store, experiment: str) -> None:
        self._study, self._store, self._experiment = study, store, experiment
        self._selection, self._metrics = read_json(study.selection), read_json(study.metrics)
        self._listed: set[str] = set()
        self._curves = read_table(study.output("interval-eval") / "curves.csv").groupby(["variant", "run_seed"])
        self._tests = read_table(study.output("test") / "policies.csv").groupby(["variant", "run_seed"])

    def log(self, run: TrackedRun, evaluation_settings: dict[str, Any], scored_on: dict[str, Any]) -> None:
        identity = run.variant, run.plan.seed
        folder = self._study.run(*identity)
        if folder.failure.is_file():
            run.set_tags({"failure": read_json(folder.failure)["reason"]})
            run.set_status("FAILED")
            return
        if "failure" in run.tags:
            run.client.delete_tag(run.id, "failure")
        run.log_training(folder, read_table(folder.log("monitor")), run.plan.budget)
        self._log_interval_curves(run, self._curves.get_group(identity))

        record = {"scored_on": scored_on} | self._selection[run.variant]
        chosen = next(chosen for chosen in record["runs"] if chosen["run_seed"] == run.plan.seed)
        model_ids = self._log_candidates(run, record, chosen)
        if record["best"]["run_seed"] == run.plan.seed:
            run.parent.log_metrics(
                models.main_metrics("test/", self._metrics[run.variant], run.declared, (*_TEST_METRICS, "seeds"))
            )
            run.parent.set_tags({"caution": cautions.of_runs(record["runs"]) or "none", **evaluation_settings})
            name = registry.registered_name(self._experiment, run.variant)
            registry.register(run, name, model_ids[chosen["checkpoint"]], record["best"]["pinned"])

        # A run's headline value in MLflow is its last, so the selected checkpoint's metrics get names of their own.
        metrics = models.main_metrics("selected/validation_", chosen["validation"], run.declared)
        metrics["selected/checkpoint"] = chosen["checkpoint"]
        for row in self._tests.get_group(identity).to_dict("records"):
            prefix = "test" if row["condition"] == MAIN else f"test_{slug(row['condition'])}"
            metrics |= models.main_metrics(f"{prefix}/", row, run.declared, _TEST_METRICS)
        run.log_metrics(metrics)
        # Tags, since these settings can change without retraining and MLflow's parameters cannot change.
        conditions = ", ".join(self._tests.get_group(identity)["condition"])
        run.set_tags(
            {"selection_reason": chosen["reason"], "current_test_conditions": conditions, **evaluation_settings}
        )
        run.set_tags({"caution": cautions.of_runs([chosen]) or "none"})
        run.set_status("FINISHED")

    def finish(self) -> None:
        candidates.supersede_others(self._store, self._experiment, self._listed)
        close_abandoned_runs(self._store)

    def _log_candidates(self, run: TrackedRun, record: dict[str, Any], chosen: dict[str, Any]) -> dict[int, str]:
        """Each rescored checkpoint as a model, and as a row to sort by. Returns the models' ids by checkpoint."""
        of_run, ids = models.RunModels(run), {}
        for candidate in chosen["candidates"]:
            checkpoint, scoring = candidate["checkpoint"], Scoring.of(record, candidate)
            folder, selected = (
                self._study.run(run.variant, run.plan.seed).policy(checkpoint),
                checkpoint == chosen["checkpoint"],
            )
            ids[checkpoint] = model_id = of_run.log(folder, candidate, scoring, selected)
            self._listed.add(candidates.list_candidate(self._experiment, run, candidate, scoring, model_id, selected))
        of_run.deselect_others(ids.values())
        return ids

    @staticmethod
    def _log_interval_curves(run: TrackedRun, curves: pd.DataFrame) -> None:
        """MLflow cannot forget a metric, so curves that were scored again go under a new, numbered name."""
        digests = run.tags.get("interval_eval_digests", "").split()
        if (digest := digest_of(curves.to_csv(index=False))) not in digests:
            digests.append(digest)
        prefix = f"interval_eval_{digests.index(digest) + 1}".removesuffix("_1")
        run.set_tags({"interval_eval_digests": " ".join(digests), "current_interval_eval": prefix})
        run.log_checkpoint_curves(prefix, curves)
