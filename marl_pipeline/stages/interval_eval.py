"""Scores every saved policy on the same validation scenes: the learning curves."""

import pandas as pd

from marl_pipeline.console import plural, say
from marl_pipeline.evaluation.summary import summarize_by
from marl_pipeline.files import read_json, replacing_folder
from marl_pipeline.stages.inputs import IntervalEvalInput
from marl_pipeline.stages.scoring import policy_entry, score, trained_runs
from marl_pipeline.study import Study
from marl_pipeline.tables import write_table


def run(study: Study) -> None:
    variants = IntervalEvalInput.read(study).variants
    entries = [
        policy_entry(study, name, seed, checkpoint, variants[name].conditions[0], variants[name].encoder)
        for name, seed in trained_runs(study, variants)
        for checkpoint in read_json(study.run(name, seed).summary)["checkpoints"]
    ]
    say(f"interval-eval: {plural(len(entries), 'checkpoint')} on validation scenes", style="bold")
    episodes = pd.concat(score(study, entries), ignore_index=True)
    keys = ["variant", "run_seed", "checkpoint", "split", "supervisor_horizon"]
    with replacing_folder(study.output("interval-eval")) as draft:
        write_table(draft / "episodes.csv", episodes)
        write_table(draft / "curves.csv", summarize_by(episodes, keys))
