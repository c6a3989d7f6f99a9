"""Our results beside the published figure, and in the published code's arrays."""

from pathlib import Path

import numpy as np
import pandas as pd

from marl_pipeline.report.merge import episodes
from marl_pipeline.report.results import Results
from marl_pipeline.report.tables import CAUTION, SUPERVISOR
from marl_pipeline.report.text_table import Column, TextTable, number, tabulate, text

# Final returns of Chen et al. (2023), read by eye from the figure in the README of DongChen06/MARL_CAVs.
PUBLISHED = pd.DataFrame(
    [("easy", 74, 68, 37, 30), ("medium", 58, 37, 12, -1), ("hard", 31, -1, -13, -31)],
    columns=["density", "published_method", "published_mappo", "published_maa2c", "published_maacktr"],
)


def published_table(results: Results) -> TextTable:
    """Empty unless the condition `published_curve` was run."""
    conditions = results.conditions
    ours = conditions[conditions["condition"] == "published_curve"]
    columns = [
        text("Variant", "variant"),
        text("Density", "density"),
        SUPERVISOR,
        number("Return here", "return_mean"),
        Column("Published: their method", "published_method"),
        Column("MAPPO", "published_mappo"),
        Column("MAA2C", "published_maa2c"),
        Column("MAACKTR", "published_maacktr"),
        CAUTION,
    ]
    caption = (
        f"Test split, selected checkpoints, sampled actions; n = {results.seeds_text} × the 3 scenes of the published "
        "curves, too few for an interval. The published returns (Chen et al. 2023) were read by eye from their "
        "figure, to about ±3, and come from a 2021 fork of highway-env."
    )
    return tabulate(ours.merge(PUBLISHED, on="density") if len(ours) else ours, columns, caption)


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
                arrays[f"test/{name}"] = _padded([recording.of_cavs(field)[1:].T for recording in recordings])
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
