"""What git keeps of an experiment, in docs/data/: enough to work out every table of docs/results.md again."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from marl_pipeline.core.metrics import RETURN, Metric
from marl_pipeline.core.tables import read_table, write_table
from marl_pipeline.evaluation.settings import MAIN
from marl_pipeline.evaluation.summary import over_seeds, summarize_by
from marl_pipeline.report.verdict_views import spelt_interval

REPOSITORY = Path(__file__).parents[2]
_NAMES = (
    "comparison",
    "paper",
    "ablations",
    "best",
    "expert",
    "smooth",
    "cav_share",
    "robust",
    "memory",
    "continuous",
    "motorway",
)
EXPERIMENTS = {"default": REPOSITORY} | {name: REPOSITORY / "experiments" / name for name in _NAMES}
RUN = ["variant", "run_seed"]
CURVE_FIGURES = ["return_mean", "return_std", "collision_rate", "mean_speed", "merged_share"]


@dataclass
class Summary:
    name: str

    @property
    def folder(self) -> Path:
        return REPOSITORY / "docs/data" / self.name

    @property
    def results(self) -> Path:
        return EXPERIMENTS[self.name] / "results"

    def refresh(self) -> None:
        """Take it from the experiment's results."""
        write_table(self.folder / "policies.csv", read_table(self.results / "test/policies.csv"))
        curves = read_table(self.results / "interval_eval/curves.csv")
        write_table(self.folder / "curves.csv", curves[[*RUN, "checkpoint", *CURVE_FIGURES]])
        if (baselines := self.results / "test/baselines.csv").is_file():
            task = ["density", "supervisor", "driver"]
            drivers = read_table(baselines).drop_duplicates([*task, "scene"])
            write_table(self.folder / "drivers.csv", summarize_by(drivers, task))
        if (further := self.results / "test/baseline_conditions.csv").is_file():
            rows = pd.concat(map(read_table, (baselines, further)))
            write_table(self.folder / "driver_conditions.csv", summarize_by(rows, ["driver", "condition"]))
        for table in (self.results / "plot/tables/verdicts.csv", self.results / "tune/trials.csv"):
            if table.is_file() and len(rows := read_table(table)):
                write_table(self.folder / table.name, rows)
        episodes = read_table(self.results / "test/episodes.csv")
        episodes = episodes[~episodes["condition"].str.contains("=")]  # the points of sweeps would be megabytes
        returns = episodes.pivot(index=[*RUN, "condition"], columns="scene", values="return").round(2)
        returns.to_csv(self.folder / "returns.csv.xz")

    @cached_property
    def policies(self) -> pd.DataFrame:
        return read_table(self.folder / "policies.csv")

    @cached_property
    def drivers(self) -> pd.DataFrame:
        return read_table(self.folder / "drivers.csv")

    @cached_property
    def driver_conditions(self) -> pd.DataFrame:
        return read_table(self.folder / "driver_conditions.csv").set_index(["driver", "condition"])

    @cached_property
    def _verdicts(self) -> pd.DataFrame:
        return read_table(self.folder / "verdicts.csv")

    def verdicts(self, metric: Metric = RETURN) -> dict[str, dict[str, Any]]:
        """By variant, as the pipeline gave them, with each interval spelt as in its report."""
        rows = self._verdicts.query("metric == @metric.name").set_index("variant").to_dict("index")
        return {variant: row | {"interval": spelt_interval(row, metric)} for variant, row in rows.items()}

    @cached_property
    def _returns(self) -> pd.DataFrame:
        return pd.read_csv(self.folder / "returns.csv.xz", index_col=["variant", "condition", "run_seed"]).sort_index()

    @property
    def variants(self) -> list[str]:
        return list(self.policies["variant"].unique())

    def returns(self, variant: str, condition: str = MAIN) -> pd.DataFrame:
        """A row for each seed, and a column for each test scene."""
        return self._returns.loc[variant, condition].dropna(axis=1)

    def figures(self, variant: str, condition: str = MAIN) -> dict[str, Any]:
        """Over the seeds, as in metrics.json."""
        rows = self.policies[(self.policies["variant"] == variant) & (self.policies["condition"] == condition)]
        return {"variant": variant, **rows.iloc[0][["density", "supervisor", "supervisor_horizon"]], **over_seeds(rows)}
