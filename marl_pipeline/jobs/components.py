"""Our own code's share of a key: a version for each component that the job uses.

`stamps.json`, which `make stamp` writes, says which version a component's source behaves as. A version is the
fingerprint of the first source that behaved so. Any other source is a version of its own, so an edit reuses nothing.
"""

import json
from collections.abc import Iterable
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from marl_pipeline.core import importing
from marl_pipeline.core.files import digest_of
from marl_pipeline.core.fingerprint import Fingerprint, fingerprint
from marl_pipeline.core.importing import PACKAGE
from marl_pipeline.core.plugins import built_in_class
from marl_pipeline.core.settings import Settings

ROOT = Path(__file__).parents[2]
STAMPS = ROOT / PACKAGE / "stamps.json"
TRAINING, EVALUATOR = f"{PACKAGE}.training.loop", f"{PACKAGE}.evaluation.rollout"
NUMERICAL_LIBRARIES = ("torch", "numpy", "numba", "highway_env", "gymnasium", "pettingzoo")  # of those that we import

# Each is these and all that they import. Settings name them in `implementations()`.
_ENTRIES = {
    "training loop": "training.loop",
    "evaluator": "evaluation.rollout evaluation.actors tasks.random_driver",
    "learner mappo": "learners.fused.mappo learners.mappo",
    "learner maa2c": "learners.fused.maa2c learners.maa2c",
    "learner maacktr": "learners.maacktr",
    "learner madqn": "learners.madqn",
    "learner qmix": "learners.qmix",
    "learner masac": "learners.masac",
    "encoder flat": "policies.encoders:flat",
    "encoder state_split": "policies.encoders:StateSplit",
    "encoder per_vehicle": "policies.encoders:PerVehicle",
    "encoder pointnet": "policies.encoders:PointNet",
    "encoder attention": "policies.encoders:Attention",
    "encoder cnn": "policies.encoders:Cnn",
    "outside task": "tasks.outside.batch tasks.outside.vector",
    "vmas": "tasks.outside.vmas",
    "merge task": "tasks.merge.simulation.batch tasks.merge.drivers.scripted",
    "backend compiled": "tasks.merge.backends.twin.dynamics",
    "backend highway_env": "tasks.merge.backends.highway",
    "backend sumo": "tasks.merge.backends.sumo.backend tasks.merge.backends.sumo.server",
    "supervisors joint and priority": "tasks.merge.safety.predicting",
    "supervisor envelope": "tasks.merge.safety.envelope",
    "supervisor plug-in": "tasks.merge.safety.plug_in",
    "driver idm": "tasks.merge.drivers.idm tasks.merge.drivers.settings",
    "driver mpc": "tasks.merge.drivers.mpc",
}
COMPONENTS = {name: [f"{PACKAGE}.{entry}" for entry in entries.split()] for name, entries in _ENTRIES.items()}
_ONLY_WORDS = {
    f"{PACKAGE}.{name}" for name in ("core.console", "core.credentials", "core.errors", "core.wording", "tasks.blame")
}
_PUBLIC = f"{PACKAGE}.plugins", f"{PACKAGE}.merge"


class Code(NamedTuple):
    digests: dict[str, str]  # by component, or under "code" for what belongs to none
    libraries: set[str]


class OurCode:
    """Reads each file once, so it sees one moment's code."""

    def __init__(self) -> None:
        self._read = cache(lambda file: fingerprint(file.read_bytes()))
        self._closure, self.source, self.behaviour = (
            cache(self._closure_of),
            cache(self._source),
            cache(self._behaviour),
        )

    def modules(self, component: str) -> dict[str, Fingerprint]:
        found = self._closure(frozenset(COMPONENTS[component]))
        return {name: one for name, one in found.items() if name not in _ONLY_WORDS}

    def _source(self, component: str) -> str:
        """What the component's files compute, as they are written now."""
        return digest_of({name: one.computing for name, one in self.modules(component).items()})

    def text(self, references: frozenset[str]) -> Code:
        """For what only assembles or draws results. There a label counts too."""
        modules = self._closure(frozenset(self._defining(references)))
        return Code({"code": digest_of({name: one.digest for name, one in modules.items()})}, _libraries(modules))

    def _behaviour(self, references: frozenset[str]) -> Code:
        """For a job that runs these modules, or names in them."""
        wanted = self._defining(references)
        used = {name for name, entries in COMPONENTS.items() if wanted & set(entries)}
        used |= {name for name, entries in COMPONENTS.items() if {*map(_module_of, wanted)} & set(entries)}
        covered = {module for name in used for module in self.modules(name)} | _ONLY_WORDS
        loose = set[str]()
        for module in {*map(_module_of, wanted)} - covered:
            holders = {name for name in COMPONENTS if module in self.modules(name)}
            used |= holders
            loose |= set() if holders else {module}
        digests = {name: self._version(name) for name in sorted(used)}
        libraries = {library for name in used for library in _libraries(self.modules(name))}
        if not loose:
            return Code(digests, libraries)
        rest = self.text(frozenset(loose))
        return Code(digests | rest.digests, libraries | rest.libraries)

    def _version(self, component: str) -> str:
        stamp = self._stamps["components"].get(component, {})
        return str(stamp["version"] if stamp.get("source") == self.source(component) else self.source(component))

    @cached_property
    def _stamps(self) -> dict[str, Any]:
        return dict(json.loads(STAMPS.read_bytes()))

    def _defining(self, references: Iterable[str]) -> set[str]:
        """A name from a public module counts as the module that defines it, and not as all that is exported."""
        found = set()
        for reference in references:
            if (module := _module_of(reference)) not in _PUBLIC:
                found.add(reference)
                continue
            exported = self._read(_files_of(module)[module]).imports
            named = [one for one in exported if one.rpartition(".")[2] == reference.removeprefix(f"{module}.")]
            found.update(named or exported)
        return found

    def _closure_of(self, references: frozenset[str]) -> dict[str, Fingerprint]:
        found: dict[str, Fingerprint] = {}
        waiting, seen = list(references), set(references)
        while waiting:
            files = _files_of(waiting.pop())
            for module, file in files.items():
                # The package's own functions reach all of it, so they count only for those who import them.
                if module not in found and (module != PACKAGE or len(files) == 1):
                    found[module] = self._read(file)
                    imported = importing.absolute(found[module].imports, file, module)
                    new = {name for name in imported if name.partition(".")[0] == PACKAGE} - seen
                    waiting += new
                    seen |= new
        return found


_locate = cache(importing.locate)  # each job asks several times, and our files do not move


def _files_of(reference: str) -> dict[str, Path]:
    return _locate(reference.partition(":")[0], (str(ROOT),))


def _module_of(reference: str) -> str:
    return list(_files_of(reference))[-1]


def _libraries(modules: dict[str, Fingerprint]) -> set[str]:
    return {name.partition(".")[0] for one in modules.values() for name in one.imports} & set(NUMERICAL_LIBRARIES)


@cache
def _first_defaults() -> dict[str, dict[str, Any]]:
    return dict(json.loads(STAMPS.read_bytes())["first_defaults"])


def keyed(settings: Any, first_defaults: dict[str, dict[str, Any]] | None = None) -> Any:
    """Settings as a key holds them: without each value that is still the default with which its key was added.

    So a release can add a key and retrain nothing, while a default that it changes is a change.
    """
    known = _first_defaults() if first_defaults is None else first_defaults

    def reduced(value: Any, plain: Any) -> Any:
        if isinstance(value, Settings) and isinstance(plain, dict):
            first = known.get(built_in_class(type(value)).__name__, {})
            each = {key: reduced(getattr(value, key, None), inner) for key, inner in plain.items()}
            return {key: one for key, one in each.items() if key == "name" or first.get(key, ...) != one}
        if isinstance(value, list):
            return [reduced(*pair) for pair in zip(value, plain, strict=True)]
        if isinstance(value, dict):
            return {key: reduced(value.get(key), inner) for key, inner in plain.items()}
        return plain

    return reduced(settings, settings.plain())
