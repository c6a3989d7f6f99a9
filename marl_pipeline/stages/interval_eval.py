"""Scores every saved policy on the same validation scenes: the learning curves."""

import pandas as pd

from marl_pipeline.console import say
from marl_pipeline.evaluation.summary import summarize_by
from marl_pipeline.files import read_json, replacing_folder
from marl_pipeline.stages.inputs import IntervalEvalInput
from marl_pipeline.stages.scoring import score, trained_runs
from marl_pipeline.study import Study
from marl_pipeline.tables import write_table
from marl_pipeline.wording import plural


def run(study: Study) -> None:
    runs = trained_runs(study, IntervalEvalInput.read(study).variants).values()
    entries = [run.entry(checkpoint) for run in runs for checkpoint in read_json(run.folder.summary)["checkpoints"]]
    say(f"interval-eval: {plural(len(entries), 'checkpoint')} on validation scenes", style="bold")
    episodes = pd.concat(score(study, entries), ignore_index=True)
    keys = ["variant", "run_seed", "checkpoint", "split", "supervisor_horizon"]
    with replacing_folder(study.output("interval-eval")) as draft:
        write_table(draft / "episodes.csv", episodes)
        write_table(draft / "curves.csv", summarize_by(episodes, keys))
