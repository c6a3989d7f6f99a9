"""Asks git, which need not be installed."""

import subprocess
from pathlib import Path


def git(folder: Path, *arguments: str) -> str | None:
    """What the command printed, or None if it failed."""
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, encoding="utf-8", check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.strip()
