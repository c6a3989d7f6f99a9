"""The results in other tools' formats."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from marl_pipeline.core.tables import write_table
from marl_pipeline.core.wording import markdown_text
from marl_pipeline.evaluation.stretches import episode_metrics
from marl_pipeline.report.formats import as_markdown
from marl_pipeline.report.latex import as_latex, escaped
from marl_pipeline.report.results import Results
from marl_pipeline.report.text_table import TextTable


def write_tables(tables: Mapping[str, TextTable], folder: Path) -> None:
    for name, table in tables.items():
        if table.rows or name == "verdicts":  # scripts read that one
            write_table(folder / f"{name}.csv", table.data)
        if table.rows:
            (folder / f"{name}.md").write_bytes(as_markdown(table).encode())
            (folder / f"{name}.tex").write_bytes(as_latex(table, name).encode())


def write_methods(paragraph: str, folder: Path) -> None:
    (folder / "methods.md").write_bytes(f"{markdown_text(paragraph)}\n".encode())
    (folder / "methods.tex").write_bytes(f"{escaped(paragraph)}\n".encode())


def write_tensorboard(results: Results, folder: Path) -> None:
    """Steps are in the budget's unit. Events carry no time, so that the same results give the same bytes."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import RecordWriter
    from tensorboardX.summary import scalar

    curves = results.curves.groupby(["variant", "run_seed"])
    for variant, seed in results.runs:
        unit = results.training(variant).unit
        tables: dict[str, pd.DataFrame] = {
            "interval_eval": curves.get_group((variant, seed)).set_index("checkpoint").loc[:, "return_mean":],
            "train": results.log(variant, seed, "episodes")
            .set_index("trained_steps" if unit == "steps" else "episode")
            .filter(episode_metrics(results.headline_conditions[variant].task)),
        }
        tables["train"] = tables["train"].groupby(level=0).mean()  # episodes can end at the same step
        if len(updates := results.log(variant, seed, "updates")):
            tables["learner"] = updates.groupby(unit).mean().drop(columns=["episodes", "steps"], errors="ignore")
        (run_folder := folder / variant / f"seed-{seed}").mkdir(parents=True)
        writer = RecordWriter(str(run_folder / "events.out.tfevents.0.marl-pipeline"))
        writer.write(Event(file_version="brain.Event:2").SerializeToString())
        for prefix, table in tables.items():
            for (step, name), value in table.stack().items():
                writer.write(Event(step=int(step), summary=scalar(f"{prefix}/{name}", value)).SerializeToString())
        writer.close()
