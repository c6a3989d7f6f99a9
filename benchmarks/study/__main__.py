"""`python -m benchmarks.study` rewrites the tables of docs/results.md from the summaries in docs/data/."""

import shutil
from typing import Annotated

import typer
from PIL import Image

from benchmarks.study.summary import EXPERIMENTS, REPOSITORY, Summary
from benchmarks.study.tables import PAGE, filled
from marl_pipeline import pretrained

FIGURES = {
    "comparison": ["learning_curves"],
    "paper": ["learning_curves", "return_against_collisions"],
    "ablations": ["forest"],
    "cav_share": ["sweep_share"],
    "robust": ["robustness"],
}
RELEASED = "best-easy", "best-medium", "best-hard"  # programs rely on their weights
VIDEOS = {"smooth": "smooth-hard_scene0.mp4", "cav_share": "supervised_scene0.mp4"}


def take_results(summary: Summary) -> None:
    summary.refresh()
    for figure in FIGURES.get(summary.name, []):
        target = REPOSITORY / "docs/images" / f"{summary.name}-{figure}.png".replace("_", "-")
        picture = Image.open(summary.results / "plot/figures" / f"{figure}.png").convert("RGB")
        picture.thumbnail((1500, 3000))  # to keep the repository small
        picture.quantize(256, Image.Quantize.FASTOCTREE).save(target, optimize=True)
    if video := VIDEOS.get(summary.name):
        target = REPOSITORY / "docs/images" / f"{summary.name}.mp4".replace("_", "-")
        shutil.copyfile(summary.results / "plot/videos" / video, target)
    for name, experiment in pretrained.SHIPPED.items():
        if experiment == summary.name and name not in RELEASED:
            shutil.copytree(summary.results / "select/best" / name, pretrained.locate(name), dirs_exist_ok=True)


def main(
    names: Annotated[
        list[str] | None, typer.Argument(help=f"First take the results of these, of {', '.join(EXPERIMENTS)}.")
    ] = None,
) -> None:
    if unknown := set(names or ()) - set(EXPERIMENTS):
        raise typer.BadParameter(f"{', '.join(sorted(unknown))}: not among {', '.join(EXPERIMENTS)}.")
    for name in names or ():
        take_results(Summary(name))
    PAGE.write_text(filled(PAGE.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    typer.run(main)
