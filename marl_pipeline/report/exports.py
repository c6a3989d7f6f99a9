"""The results in other tools' formats."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from marl_pipeline.core.tables import write_table
from marl_pipeline.core.wording import markdown_text
from marl_pipeline.evaluation.stretches import episode_metrics
from marl_pipeline.report import episodes
from marl_pipeline.report.latex import as_latex, escaped
from marl_pipeline.report.results import Results
from marl_pipeline.report.text_table import TextTable, as_markdown


def write_tables(tables: Mapping[str, TextTable], folder: Path, short: Mapping[str, TextTable] | None = None) -> None:
    """With `short` forms, the LaTeX is for one column."""
    for name, table in tables.items():
        if table.rows or name == "verdicts":  # scripts read that one
            write_table(folder / f"{name}.csv", table.data)
        if table.rows:
            (folder / f"{name}.md").write_bytes(as_markdown(table).encode())
            (folder / f"{name}.tex").write_bytes(
                as_latex((short or {}).get(name, table), name, short is not None).encode()
            )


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
        run_folder = folder / variant / f"seed-{seed}"
        run_folder.mkdir(parents=True)
        writer = RecordWriter(str(run_folder / "events.out.tfevents.0.marl-pipeline"))
        writer.write(Event(file_version="brain.Event:2").SerializeToString())
        for prefix, table in tables.items():
            for (step, name), value in table.stack().dropna().items():
                writer.write(Event(step=int(step), summary=scalar(f"{prefix}/{name}", value)).SerializeToString())
        writer.close()


def write_arrays(results: Results, scenes: list[int], folder: Path) -> None:
    """The arrays that the published code saves, under its names: `train/` while it trains, `test/` when it tests."""
    keys = ["variant", "run_seed"]
    curves, test = results.curves.groupby(keys), results.headline_episodes.groupby(keys)
    for (variant, seed), run in results.runs.items():
        curve, tested = curves.get_group((variant, seed)), test.get_group((variant, seed))
        log = results.log(variant, seed, "episodes")
        arrays = {
            "train/eval_rewards": curve["return_mean"],
            "train/eval_checkpoints": curve["checkpoint"],
            "train/episode_rewards": log["return"],
            "train/epoch_steps": log["length"],
            "train/average_speed": log.get("mean_speed"),
            "test/eval_rewards": tested["return"],
            "test/eval_steps": tested["length"],
            "test/eval_avg_speeds": tested.get("mean_speed"),
        }
        if variant in episodes.with_paths(results):
            replays = [episodes.replay(results, variant, seed, run["checkpoint"], scene).arrays() for scene in scenes]
            arrays |= {f"test/{name}": _padded([one[name] for one in replays]) for name in replays[0]}
        for name, values in arrays.items():
            if values is not None:
                path = folder / variant / f"seed-{seed}" / f"{name}.npy"
                path.parent.mkdir(parents=True, exist_ok=True)
                np.save(path, np.asarray(values), allow_pickle=False)


def _padded(blocks: list[np.ndarray]) -> np.ndarray:
    """Blocks of different shapes as one array filled up with NaN, since a ragged one would need pickle."""
    padded = np.full((len(blocks), *np.max([block.shape for block in blocks], axis=0)), np.nan)
    for target, block in zip(padded, blocks, strict=True):
        target[: block.shape[0], : block.shape[1]] = block
    return padded
