"""`init`: a new study, from the same files as this project's own."""

import shutil
from pathlib import Path

from marl_pipeline.console import say
from marl_pipeline.errors import PipelineError
from marl_pipeline.git import git

# In a checkout these are links to the top-level files, but for params.yaml, which people edit there.
TEMPLATES = Path(__file__).parents[1] / "study_files"
FILES = {
    "params.yaml": "params.yaml",
    "params.schema.json": "params.schema.json",
    "dvc.yaml": "dvc.yaml",
    "prefect.toml": "prefect.toml",
    "train_eval.py.txt": "flows/train_eval.py",
    "gitignore": ".gitignore",
    "dvcignore": ".dvcignore",
    "dvc_config": ".dvc/config",
    "dvc_gitignore": ".dvc/.gitignore",
    "by_variant.json": ".dvc/plots/by_variant.json",
    "gitkeep": "mlruns/.gitkeep",
}


def init_study(folder: Path) -> None:
    if taken := [name for name in FILES.values() if (folder / name).exists()]:
        raise PipelineError(f"{folder} already has {', '.join(taken)}. Nothing was changed: choose another folder.")
    for template, name in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(TEMPLATES / template, folder / name)
    say(f"Made a study in {folder}. {_set_up_git(folder)}", style="bold")
    say("In that folder, edit params.yaml if you like, and run `dvc repro`.")


def _set_up_git(folder: Path) -> str:
    if shutil.which("git") is None:
        (folder / ".dvc" / "config.local").write_text("[core]\n    no_scm = true\n")
        return "git is not installed, so DVC is set up without it."
    if git(folder, "rev-parse", "--git-dir") and not git(folder, "check-ignore", "."):
        return "It lies in a git repository: commit it there."
    if git(folder, "init") is None:
        raise PipelineError(f"The study's files are in {folder}, but `git init` failed there.")
    git(folder, "add", "--", *FILES.values())
    if git(folder, "commit", "--message", "Start a marl-pipeline study"):
        return "Its files are committed."
    return "git could not commit it: set user.name and user.email, and commit before `dvc exp run`."
