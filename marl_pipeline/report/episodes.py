"""Which single episodes the report shows."""

from pathlib import Path
from typing import Any, NamedTuple

from marl_pipeline.core.files import slug
from marl_pipeline.core.wording import clipped
from marl_pipeline.report.charts import Figure
from marl_pipeline.report.drawing import Drawing
from marl_pipeline.report.results import LONGEST_CAPTION, Results
from marl_pipeline.report.settings import PlotSettings
from marl_pipeline.report.videos import write_video


class Video(NamedTuple):
    caption: str
    path: Path
    failure: str | None


def replay(results: Results, variant: str, seed: int, checkpoint: int, scene: int) -> Any:
    """A `Replay`, with paths if its task has them."""
    condition = results.headline_conditions[variant]
    return Drawing.of(condition.task).replay(results.policy(variant, seed, checkpoint), condition, scene)


def drawable(results: Results) -> list[str]:
    return [name for name in results.selection if Drawing.of(results.headline_conditions[name].task).can_replay]


def with_paths(results: Results) -> list[str]:
    return [name for name in results.selection if Drawing.of(results.headline_conditions[name].task).has_paths]


def _caption(results: Results, variant: str, checkpoint: int, scene: int) -> str:
    seed, condition = results.selection[variant]["best"]["run_seed"], results.headline_conditions[variant]
    task = clipped(condition.caption(), LONGEST_CAPTION)
    return f"{variant}, seed {seed}, checkpoint {checkpoint:,}, on test scene {scene} ({task})"


def path_figures(results: Results, settings: PlotSettings, variant: str) -> list[Figure]:
    best, figures = results.selection[variant]["best"], []
    for scene in settings.scenes:
        for checkpoint in results.chosen_checkpoints(variant, settings.checkpoints):
            recording = replay(results, variant, best["run_seed"], checkpoint, scene)
            caption = f"{_caption(results, variant, checkpoint, scene)}; test split, n = 1 episode, no band."
            figures.append(recording.figure(f"paths_{slug(variant)}_scene{scene}_checkpoint{checkpoint}", caption))
    return figures


def crash_figures(results: Results) -> list[Figure]:
    """The variants take turns, each with its lowest returns first. On another processor, a crash may not recur."""
    crashes = results.crashes[results.crashes["variant"].isin(with_paths(results))].sort_values("return", kind="stable")
    crashes = crashes.drop_duplicates(["variant", "scene"])
    worst = crashes.iloc[crashes.groupby("variant").cumcount().argsort(kind="stable")][: results.plot.crash_figures]
    replays = [
        (row, replay(results, row.variant, row.run_seed, row.checkpoint, row.scene)) for row in worst.itertuples()
    ]
    return [
        played.crash_figure(
            f"crash_{slug(row.variant)}_scene{row.scene}",
            f"{results.label(row.variant)}, seed {row.run_seed}, checkpoint {row.checkpoint:,}, on test scene "
            f"{row.scene}; test split, n = 1 episode, no band.",
        )
        for row, played in replays
        if played.row["crashed"]
    ]


def videos(results: Results, settings: PlotSettings, folder: Path) -> list[Video]:
    made = []
    for scene, variant in [(scene, name) for scene in settings.scenes for name in drawable(results)][: settings.videos]:
        best = results.selection[variant]["best"]
        caption = _caption(results, variant, best["checkpoint"], scene)
        path = folder / f"{slug(variant)}_scene{scene}.{settings.video_format}"
        try:
            write_video(replay(results, variant, best["run_seed"], best["checkpoint"], scene), caption, path)
            made.append(Video(caption, path, None))
        except Exception as error:  # a missing codec or font must cost no result
            made.append(Video(caption, path, f"{type(error).__name__}: {error}"))
    return made
