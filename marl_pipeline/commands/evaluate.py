"""`evaluate`: one policy or driver on test or validation scenes."""

from contextlib import suppress
from pathlib import Path

import pandas as pd

from marl_pipeline.commands.loaded_policy import LoadedPolicy
from marl_pipeline.commands.saved_policy import SavedSource
from marl_pipeline.core.console import say
from marl_pipeline.core.study import PARAMS_FILE, Study
from marl_pipeline.core.tables import write_table
from marl_pipeline.core.wording import plural
from marl_pipeline.evaluation.ledger import Ledger
from marl_pipeline.evaluation.rollout import evaluate
from marl_pipeline.evaluation.summary import summarize
from marl_pipeline.report.tables import summary_table
from marl_pipeline.report.text_table import show_table
from marl_pipeline.tasks.extras import Supervision


def episode_rows(policy: LoadedPolicy) -> pd.DataFrame:
    source = getattr(policy.actor, "source", None)
    if isinstance(source, SavedSource) and not source.is_shipped and PARAMS_FILE.is_file():
        with suppress(OSError):  # someone else's study may be read-only
            Ledger(Study.here()).enter([(policy.condition, source.identity)])
    rows = evaluate(policy.actor, policy.condition)
    return rows.assign(**policy.labels)[[*policy.labels, *rows]]


def evaluate_policy(policy: LoadedPolicy, csv: Path | None) -> None:
    condition = policy.condition
    say(f"{policy.description} on {plural(condition.episodes, f'{condition.split} scene')}", style="bold")
    say(f"{condition.caption()}; {condition.actions} actions")
    for note in Supervision.of(condition.task).notes():
        say(f"Warning: {note}", style="yellow")
    rows = episode_rows(policy)
    metrics = condition.metrics
    show_table(summary_table(summarize(rows, metrics), metrics))
    if csv:
        write_table(csv, rows)
        say(f"Wrote {csv}")
