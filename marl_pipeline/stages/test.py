"""Scores the selected policies once on test scenes: the headline figures. Nothing is chosen by them."""

import pandas as pd

from marl_pipeline.console import say, show_table
from marl_pipeline.evaluation import headline
from marl_pipeline.files import read_json, replacing_folder, write_json
from marl_pipeline.report.tables import conditions_table
from marl_pipeline.stages.inputs import TestInput
from marl_pipeline.stages.scoring import Entry, driver_entries, score, trained_runs
from marl_pipeline.study import Study
from marl_pipeline.tables import write_table
from marl_pipeline.wording import plural


def run(study: Study) -> None:
    variants, selection = TestInput.read(study).variants, read_json(study.selection)
    entries: dict[str, list[Entry]] = {"episodes": [], "last_checkpoints": [], "baselines": []}
    runs = trained_runs(study, variants)
    for name, record in selection.items():
        for chosen in record["runs"]:
            run = runs[name, chosen["run_seed"]]
            entries["episodes"] += [run.entry(chosen["checkpoint"], condition) for condition in run.settings.conditions]
            entries["last_checkpoints"].append(run.entry(chosen["candidates"][-1]["checkpoint"]))
        entries["baselines"] += driver_entries(name, variants[name])
    say(f"test: {plural(len(entries['last_checkpoints']), 'selected checkpoint')} on test scenes", style="bold")

    scored = iter(score(study, [entry for group in entries.values() for entry in group]))
    tables = {
        file: pd.concat([next(scored) for _ in group], ignore_index=True) for file, group in entries.items() if group
    }
    tables |= headline.summaries(tables["episodes"], selection)
    with replacing_folder(study.output("test")) as draft:
        for file, table in tables.items():
            write_table(draft / f"{file}.csv", table)
        write_json(study.metrics, headline.metrics(tables["conditions"], selection))
    show_table(conditions_table(tables["conditions"]))
