"""The results in other tools' formats."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from marl_pipeline.evaluation.stretches import episode_figures
from marl_pipeline.report import episodes
from marl_pipeline.report.formats import as_latex, as_markdown
from marl_pipeline.report.results import Results
from marl_pipeline.report.text_table import TextTable
from marl_pipeline.tables import write_table


def write_tables(tables: Mapping[str, TextTable], folder: Path) -> None:
    for name, table in tables.items():
        if table.rows:
            write_table(folder / f"{name}.csv", table.data)
            (folder / f"{name}.md").write_bytes(as_markdown(table).encode())
            (folder / f"{name}.tex").write_bytes(as_latex(table).encode())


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
        if variant in episodes.drawable(results):
            recordings = [episodes.replay(results, variant, seed, run["checkpoint"], scene) for scene in scenes]
            for name, field in (("vehicle_speed", "speed"), ("vehicle_position", "x")):
                arrays[f"test/{name}"] = _padded(
                    [recording.field(field)[1:, : recording.cavs].T for recording in recordings]
                )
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


def write_tensorboard(results: Results, folder: Path) -> None:
    """Steps are episodes. Events carry no time, so that the same results give the same bytes."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import RecordWriter
    from tensorboardX.summary import scalar

    curves = results.curves.groupby(["variant", "run_seed"])
    for variant, seed in results.runs:
        tables: dict[str, pd.DataFrame] = {
            "interval_eval": curves.get_group((variant, seed)).set_index("checkpoint").loc[:, "return_mean":],
            "train": results.log(variant, seed, "episodes")
            .set_index("episode")
            .filter(episode_figures(results.headline_conditions[variant].task)),
        }
        if len(updates := results.log(variant, seed, "updates")):
            tables["learner"] = updates.drop(columns="steps").groupby("episodes").mean()
        (run_folder := folder / variant / f"seed-{seed}").mkdir(parents=True)
        writer = RecordWriter(str(run_folder / "events.out.tfevents.0.marl-pipeline"))
        writer.write(Event(file_version="brain.Event:2").SerializeToString())
        for prefix, table in tables.items():
            for (step, name), value in table.stack().items():
                writer.write(Event(step=int(step), summary=scalar(f"{prefix}/{name}", value)).SerializeToString())
        writer.close()
