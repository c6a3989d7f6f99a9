"""The policies that ship with the package: the selected one of each variant of experiments/best."""

from pathlib import Path

NAMES = ("best-easy", "best-medium", "best-hard")
# They were trained without a supervisor, and selected and tested under this one.
EVALUATION = {"task": {"supervisor": "joint", "supervisor_horizon": 8, "supervisor_extension": 40}}


def is_pretrained(name: str | Path) -> bool:
    """A folder of the user's with the same name comes first."""
    return str(name) in NAMES and not Path(name).is_dir()


def locate(name: str | Path) -> Path:
    """The folder that a short name or a path stands for."""
    return Path(__file__).with_name(str(name)) if is_pretrained(name) else Path(name)
