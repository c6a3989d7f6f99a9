"""Names that a release made public, and what they are called now. Programs that use them keep working."""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

PACKAGE = "marl_pipeline"
_NOW_IN_CORE = "console errors files interfaces overrides plugins processes seeding settings study tables units"
MODULES = {
    **{f"{PACKAGE}.{name}": f"{PACKAGE}.core.{name}" for name in _NOW_IN_CORE.split()},
    **{
        f"{PACKAGE}.evaluation.{name}": f"{PACKAGE}.stats.{name}" for name in ("comparison", "convergence", "intervals")
    },
    f"{PACKAGE}.usage_reporting": f"{PACKAGE}.core.processes",
}
FUNCTIONS = {
    "without_junk": "mask_padding",
    "descend": "gradient_step",
    "assess": "forward",
    "judge": "evaluate_actions",
}


class OldModules(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MODULES else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(MODULES[module.__name__])


def keep_old_names(owner: type | ModuleType) -> None:
    """Give each of its functions both names, so that a subclass may call or override either."""
    for old, new in FUNCTIONS.items():
        for given, other in ((old, new), (new, old)):
            if given in vars(owner) and other not in vars(owner):
                setattr(owner, other, vars(owner)[given])
