"""Keeps the table of runs fit to pick from: sorted by the metric of the selection, its top row is the selection's."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from marl_pipeline.core.wording import markdown_text
from marl_pipeline.evaluation import cautions
from marl_pipeline.tracking import pages
from marl_pipeline.tracking.keyed_run import NOTE
from marl_pipeline.tracking.store import Store, every

SUPERSEDED = " (superseded)"
RUN_NAME = "mlflow.runName"


@dataclass(frozen=True)
class Ranking:
    """Of one variant's runs. `record` is its entry in selection.json."""

    record: dict[str, Any]
    key: str  # of the metric that the rule ranks by
    ascending: bool

    def is_pick(self, chosen: Mapping[str, Any]) -> bool:
        return bool(chosen["run_seed"] == self.record["best"]["run_seed"])

    def is_ruled_out(self, chosen: Mapping[str, Any]) -> bool:
        """It would sort above the pick, but broke a limit. A person's pin rules out nothing."""
        (pick,) = filter(self.is_pick, self.record["runs"])
        own, picks = (run["validation"].get(self.key, math.nan) for run in (chosen, pick))
        return not self.record["best"]["pinned"] and bool(own < picks if self.ascending else own > picks)

    def sortable(self, chosen: Mapping[str, Any], metrics: dict[str, float]) -> dict[str, float]:
        """MLflow cannot delete a metric, but sorts NaN last."""
        if not self.is_ruled_out(chosen):
            return metrics
        return metrics | {f"validation/{self.key}": math.nan, f"ruled_out/{self.key}": chosen["validation"][self.key]}

    def standing(self, chosen: Mapping[str, Any]) -> str:
        if self.is_pick(chosen):
            return f"**The pipeline's pick.** {markdown_text(self.record['best']['reason'])}"
        if not self.is_ruled_out(chosen):
            return f"The pipeline picked seed {self.record['best']['run_seed']}."
        return (
            f"**Ruled out: {cautions.of_runs([chosen]) or 'outside the limits'}.** So that it does not sort above the "
            f"pipeline's pick, its `validation/{self.key}` stands under `ruled_out/{self.key}`."
        )


def explain_sorting(store: Store, experiment: str, ranking: Ranking) -> None:
    found = store.client.get_experiment(store.experiment_id(experiment))
    note = pages.of_experiment(found.experiment_id, f"validation/{ranking.key}", ranking.ascending)
    if (written := found.tags.get(NOTE, "")) != note and written[:20] in ("", note[:20]):
        store.client.set_experiment_tag(found.experiment_id, NOTE, note)


def current_tags(tags: Mapping[str, str]) -> dict[str, str]:
    return {"current": "true", RUN_NAME: tags[RUN_NAME].removesuffix(SUPERSEDED)}


def supersede_others(store: Store, experiment: str, current: Collection[str]) -> None:
    """Mark this study's earlier runs, whose scores come from other settings or code. Nobody else's are touched."""
    client, origin = store.client, store.origin
    if origin.dvc_experiment:
        return
    for run in list(every(client.search_runs, [store.experiment_id(experiment)], "tags.run_key LIKE '%'")):
        tags, earlier = run.data.tags, run.info.run_id not in current and run.info.status != "RUNNING"
        if earlier and origin.owns(tags) and "dvc_experiment" not in tags and tags.get("current") != "false":
            client.update_run(run.info.run_id, name=run.info.run_name.removesuffix(SUPERSEDED) + SUPERSEDED)
            if "pick" in tags:
                client.set_tag(run.info.run_id, "pick", "false")
            client.set_tag(run.info.run_id, "current", "false")
