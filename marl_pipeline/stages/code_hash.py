"""Which code each stage's output depends on. Editing a figure must not retrain."""

from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path

from marl_pipeline import plugins
from marl_pipeline.files import digest_of, digest_of_text_files
from marl_pipeline.settings import Settings

PACKAGE = Path(__file__).parents[1]
NUMERICAL_LIBRARIES = ("torch", "numpy", "numba", "highway-env", "gymnasium", "pettingzoo")

_ACTING = [
    "interfaces.py",
    "seeding.py",
    "tables.py",
    "units.py",
    "tasks",
    "policies",
    "evaluation/rollout.py",
    "evaluation/summary.py",
]
_SCORING = [*_ACTING, "evaluation/settings.py", "stages/scoring.py"]
_SOURCES = {
    "train": [*_ACTING, "learners", "training", "stages/train_job.py"],
    "interval-eval": [*_SCORING, "stages/interval_eval.py"],
    "select": [*_SCORING, "evaluation/selection.py", "stages/select.py"],
    "test": [*_SCORING, "evaluation/headline.py", "evaluation/drivers.py", "evaluation/row_actor.py", "stages/test.py"],
    "plot": [*_ACTING, "evaluation", "report", "overrides.py", "training/record_book.py", "stages/plot.py"],
}
_NO_EFFECT_ON_SCORES = ("tasks/merge/adapters/", "tasks/merge/viewing/")


@cache
def versions(libraries: tuple[str, ...] = NUMERICAL_LIBRARIES) -> dict[str, str]:
    return {library: version(library) for library in libraries}


@cache
def _package_hash(stage: str) -> str:
    entries = [PACKAGE / entry for entry in _SOURCES[stage]]
    files = {file for entry in entries for file in ([entry] if entry.is_file() else entry.rglob("*"))}
    names = {file.relative_to(PACKAGE).as_posix() for file in files if file.suffix in (".py", ".html", ".css", ".js")}
    counted = names if stage == "plot" else {name for name in names if not name.startswith(_NO_EFFECT_ON_SCORES)}
    return digest_of_text_files(PACKAGE / name for name in sorted(counted))


def code_hash(stage: str, plug_ins: Iterable[Path] = ()) -> str:
    outside = sorted({digest_of_text_files([path]) for path in plug_ins})
    return digest_of([_package_hash(stage), outside, versions()])


def training_code(plan: Settings) -> str:
    return code_hash("train", plugins.source_files(plan))


def installation() -> dict[str, str]:
    """What two machines must share to give the same results."""
    return {"marl-pipeline": digest_of([_package_hash("train"), _package_hash("test")]), **versions()}
