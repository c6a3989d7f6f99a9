"""Mirrors a study's result files into MLflow."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from marl_pipeline.core.files import checksum, digest_of, read_json, slug
from marl_pipeline.core.study import PARAMS_FILE, Study
from marl_pipeline.core.tables import read_table
from marl_pipeline.evaluation import cautions
from marl_pipeline.evaluation.ledger import Standing
from marl_pipeline.evaluation.settings import MAIN, Condition
from marl_pipeline.evaluation.summary import metric_named
from marl_pipeline.policies.scoring import Scoring
from marl_pipeline.tracking import models, pages, picking
from marl_pipeline.tracking.abandoned import close_abandoned_runs
from marl_pipeline.tracking.model_files import ModelPlan, copy_policy
from marl_pipeline.tracking.registry import NotOurs, RegisteredModel, registered_name
from marl_pipeline.tracking.runs import TrackedRun
from marl_pipeline.tracking.store import Store

_TEST_METRICS = ("return_std", "length_mean")
_EVALUATION_SECTIONS = ("evaluation", "interval_eval", "select", "test")


@dataclass(frozen=True)
class Documents:
    """What each variant's own run holds. Results of an earlier release may lack either."""

    params: str
    report: Path | None  # the folder

    @cached_property
    def digest(self) -> str:
        return digest_of([self.params, self.report and checksum((self.report / "report.html").read_bytes())])

    def write(self, folder: Path) -> None:
        if self.params:
            (folder / PARAMS_FILE).write_text(self.params, encoding="utf-8")
        if self.report:
            shutil.copyfile(self.report / "report.html", folder / "report.html")
            for part in (part for part in ("figures", "tables") if (self.report / part).is_dir()):
                shutil.copytree(self.report / part, folder / part, copy_function=shutil.copyfile)


class Mirror:
    def __init__(self, study: Study, store: Store, experiment: str, documents: Documents, standing: Standing) -> None:
        self._standing = standing
        self._study, self._store, self._experiment, self._documents = study, store, experiment, documents
        self._selection, self._metrics = read_json(study.selection), read_json(study.metrics)
        self._current, self._refusals = set[str](), list[NotOurs]()
        self._curves = read_table(study.output("interval-eval") / "curves.csv").groupby(["variant", "run_seed"])
        self._tests = read_table(study.output("test") / "policies.csv").groupby(["variant", "run_seed"])

    def log_variant(self, runs: list[TrackedRun], recipe: Mapping[str, Any], headline: Condition) -> None:
        variant, declared = runs[0].variant, runs[0].declared
        # Tags, since these settings can change without retraining and MLflow's parameters cannot change.
        settings = {f"{section}.{key}": one for section in _EVALUATION_SECTIONS for key, one in recipe[section].items()}
        settings |= {"comparisons": self._standing.of_variant(variant), "policies_tested": self._standing.policies}
        record = self._selection.get(variant, {})
        record["scored_on"] = {"variant": variant} | headline.scored_on() | record.get("scored_on", {})
        key = metric_named(recipe["select"]["metric"], declared).key
        ranking = picking.Ranking(record, key, ascending=recipe["select"]["goal"] == "lowest")
        plan = ModelPlan(headline.task, runs[0].plan.learner.encoder, headline.cast)
        for run in runs:
            for one in (run, run.parent):
                self._current.add(one.id)
                one.set_tags(picking.current_tags(one.tags))
            if self._log_training(run):
                self._log_selected(run, ranking, plan, settings)
        if variant in self._metrics:
            picking.explain_sorting(self._store, self._experiment, ranking)
        else:
            self._in_registry(variant, RegisteredModel.withdraw)

    def finish(self) -> None:
        picking.supersede_others(self._store, self._experiment, self._current)
        close_abandoned_runs(self._store)
        if self._refusals:
            raise self._refusals[0]

    def _log_training(self, run: TrackedRun) -> bool:
        """Returns whether it came to its end."""
        folder = self._study.run(run.variant, run.plan.seed)
        if folder.failure.is_file():
            run.set_tags({"failure": read_json(folder.failure)["reason"], "pick": "false"})
            run.set_status("FAILED")
            return False
        if "failure" in run.tags:
            run.client.delete_tag(run.id, "failure")
        run.log_training(folder, read_table(folder.log("monitor")), run.plan.budget)
        self._log_interval_curves(run, self._curves.get_group((run.variant, run.plan.seed)))
        return True

    def _log_selected(
        self, run: TrackedRun, ranking: picking.Ranking, plan: ModelPlan, settings: dict[str, Any]
    ) -> None:
        record, folder = ranking.record, self._study.run(run.variant, run.plan.seed)
        chosen = next(chosen for chosen in record["runs"] if chosen["run_seed"] == run.plan.seed)
        scorings = {one["checkpoint"]: Scoring.of(record, one) for one in chosen["candidates"]}
        of_run, selected = models.RunModels(run, plan), chosen["checkpoint"]
        scorings[selected] = scorings.pop(selected)  # last, since the table of runs shows a run's newest model
        ids = {
            number: of_run.log(folder.policy(number), number, one, number == selected)
            for number, one in scorings.items()
        }
        of_run.deselect_others(ids.values())
        policy, scoring = folder.policy(selected), scorings[selected]
        run.hold_files(digest_of(scoring.plain()), lambda into: copy_policy(policy, scoring, into / "selected_policy"))

        # Its models' metrics count as the run's too, and it shows the highest step's. So these go one past the end.
        metrics = models.validation_metrics(scoring.validation, scoring.unsupervised, run.declared)
        run.log_metrics(ranking.sortable(chosen, metrics), run.plan.budget + 1)
        metrics, tests = {"selected/checkpoint": selected}, self._tests.get_group((run.variant, run.plan.seed))
        for row in tests.to_dict("records"):
            prefix = "test" if row["condition"] == MAIN else f"test_{slug(row['condition'])}"
            metrics |= models.main_metrics(f"{prefix}/", row, run.declared, _TEST_METRICS)
        run.log_metrics(metrics)
        run.set_tags(
            {
                "pick": str(ranking.is_pick(chosen)).lower(),
                "pin": scoring.pin,
                "scored_on": scoring.task,
                "caution": cautions.of_runs([chosen]) or "none",
                "selection_reason": chosen["reason"],
                "current_test_conditions": ", ".join(tests["condition"]),
                **settings,
            }
        )
        run.describe(pages.of_run(run.experiment_id, ids[selected], scoring, ranking.standing(chosen)))
        run.set_status("FINISHED")
        if ranking.is_pick(chosen):
            self._log_parent(run, record, settings)
            describe = partial(of_run.description, folder=policy, scoring=scoring)
            self._in_registry(run.variant, lambda model: model.offer(ids[selected], record["best"]["pinned"], describe))

    def _log_parent(self, pick: TrackedRun, record: dict[str, Any], settings: dict[str, Any]) -> None:
        parent, means = pick.parent, self._metrics[pick.variant]
        parent.log_metrics(models.main_metrics("test/", means, pick.declared, (*_TEST_METRICS, "seeds")))
        parent.set_tags({"caution": cautions.of_runs(record["runs"]) or "none", **settings})
        parent.hold_files(self._documents.digest, self._documents.write)
        parent.describe(pages.of_variant(pick.experiment_id, pick.id, pick.plan.seed))

    def _in_registry(self, variant: str, change: Callable[[RegisteredModel], None]) -> None:
        """An experiment that is still on trial registers nothing until `dvc exp apply`."""
        try:
            if self._study.in_workspace:
                change(RegisteredModel(self._store, registered_name(self._experiment, variant)))
        except NotOurs as refusal:
            self._refusals.append(refusal)

    @staticmethod
    def _log_interval_curves(run: TrackedRun, curves: pd.DataFrame) -> None:
        """MLflow cannot forget a metric, so curves that were scored again go under a new, numbered name."""
        digests = run.tags.get("interval_eval_digests", "").split()
        if (digest := digest_of(curves.to_csv(index=False))) not in digests:
            digests.append(digest)
        prefix = f"interval_eval_{digests.index(digest) + 1}".removesuffix("_1")
        run.set_tags({"interval_eval_digests": " ".join(digests), "current_interval_eval": prefix})
        run.log_checkpoint_curves(prefix, curves)
