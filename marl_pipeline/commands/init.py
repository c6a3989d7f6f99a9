"""`init`: a new study, from the same files as this project's own."""

import json
import secrets
import shutil
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING

from marl_pipeline.core.console import say
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.files import slug
from marl_pipeline.core.processes import git
from marl_pipeline.core.study import ID_FILE

if TYPE_CHECKING:
    from marl_pipeline.tasks.settings import TaskSettings

# Copies of the repository's own files, and not links, which git on Windows checks out as text. A test compares them.
TEMPLATES = Path(__file__).parents[1] / "study_files"
FILES = {
    "params.yaml": "params.yaml",
    "params.schema.json": "params.schema.json",
    "dvc.yaml": "dvc.yaml",
    "prefect.toml": "prefect.toml",
    "train_eval.py.txt": "flows/train_eval.py",
    "tune.py.txt": "flows/tune.py",
    "decide.py.txt": "flows/decide.py",
    "gitignore": ".gitignore",
    "dvcignore": ".dvcignore",
    "dvc_config": ".dvc/config",
    "dvc_gitignore": ".dvc/.gitignore",
    "by_variant.json": ".dvc/plots/by_variant.json",
    "gitkeep": "mlruns/.gitkeep",
}


def init_study(folder: Path, task: str | None = None) -> None:
    if taken := [name for name in FILES.values() if (folder / name).exists()]:
        raise PipelineError(f"{folder} already has {', '.join(taken)}. Nothing was changed: choose another folder.")
    recipe = _recipe_for(task) if task and task != "merge" else None
    for template, name in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(TEMPLATES / template, folder / name)
    if not (folder / ID_FILE).exists():
        (folder / ID_FILE).write_text(f"{secrets.token_hex(8)}\n", encoding="utf-8")
    if recipe:
        (folder / "params.yaml").write_text(recipe, encoding="utf-8")
    say(f"Made a study in {folder}. {_set_up_git(folder)}", style="bold")
    say("In that folder, edit params.yaml if you like, and run `dvc repro`.")


def _recipe_for(name: str) -> str:
    """The environment is tried out first."""
    from marl_pipeline.config.experiment import load_experiment

    task = load_experiment(None, {"task.name": name}).params.task
    frame, recipe = ((TEMPLATES / f"{file}.yaml").read_text(encoding="utf-8") for file in ("outside", _kind_of(task)))
    experiment = slug(name.rpartition(":")[2])
    return Template(frame).safe_substitute(
        name=json.dumps(name, ensure_ascii=False), experiment=json.dumps(experiment), recipe=recipe.rstrip()
    )


def _kind_of(task: "TaskSettings") -> str:
    from marl_pipeline.tasks.outside.settings import OutsideTask
    from marl_pipeline.tasks.outside.trials import has_sparse_rewards

    spaces, agents = task.spaces(), task.listed_agents()
    if not isinstance(task, OutsideTask) or task.is_batched():
        return "recipe_batched"
    if len(agents) > 1:
        return "recipe_turns" if agents[0].spaces.takes_turns and not spaces.bounds else "recipe_agents"
    if spaces.images:
        return "recipe_images"
    if spaces.bounds:
        return "recipe_continuous"
    return "recipe_sparse" if has_sparse_rewards(task) else "recipe_discrete"


def _set_up_git(folder: Path) -> str:
    if shutil.which("git") is None:
        (folder / ".dvc" / "config.local").write_text("[core]\n    no_scm = true\n", encoding="utf-8")
        return "git is not installed, so DVC is set up without it."
    if git(folder, "rev-parse", "--git-dir") and not git(folder, "check-ignore", "."):
        return "It lies in a git repository: commit it there."
    if git(folder, "init") is None:
        raise PipelineError(f"The study's files are in {folder}, but `git init` failed there.")
    git(folder, "add", "--", *FILES.values(), ID_FILE)
    if git(folder, "commit", "--message", "Start a marl-pipeline study"):
        return "Its files are committed."
    return "git could not commit it: set user.name and user.email, and commit before `dvc exp run`."
