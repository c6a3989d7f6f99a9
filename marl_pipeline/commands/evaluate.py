"""`evaluate`: one policy or driver on test scenes."""

from pathlib import Path

import pandas as pd

from marl_pipeline.commands.subject import Subject
from marl_pipeline.console import say, show_table
from marl_pipeline.evaluation.rollout import evaluate
from marl_pipeline.evaluation.summary import summarize
from marl_pipeline.report.tables import summary_table
from marl_pipeline.tables import write_table
from marl_pipeline.wording import plural


def episode_rows(subject: Subject) -> pd.DataFrame:
    rows = evaluate(subject.actor, subject.condition)
    return rows.assign(**subject.labels)[[*subject.labels, *rows]]


def evaluate_subject(subject: Subject, csv: Path | None) -> None:
    condition = subject.condition
    say(f"{subject.description} on {plural(condition.episodes, 'test scene')}", style="bold")
    say(f"{condition.task.describe()}; {condition.actions} actions")
    rows = episode_rows(subject)
    show_table(summary_table(summarize(rows)))
    if csv:
        write_table(csv, rows)
        say(f"Wrote {csv}")
