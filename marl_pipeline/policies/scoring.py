"""How a policy was scored: in which task, with which plug-ins and actions, and with what result."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ValidationError

from marl_pipeline import migrations
from marl_pipeline.core.errors import PipelineError, check_format
from marl_pipeline.core.files import read_json, write_json
from marl_pipeline.policies.card import PolicyCard, read_card

SCORING = "scoring.json"  # in a selected policy's folder
FORMAT_VERSION = 1


class SupervisorWarning(UserWarning):
    """A policy acts in a task that its caller built, which may lack the supervisor that it was scored under."""


class PlugInPrint(BaseModel):
    """Tells whether a plug-in is still the same, wherever its files lie now."""

    name: str
    code: str
    keys: str  # its own settings, which say what data it reads
    data: str


class Scoring(BaseModel):
    format_version: int = FORMAT_VERSION
    variant: str | None = None
    pin: str | None = None
    task: str = ""  # in a few words
    settings: dict[str, Any] | None = None  # the whole task. None: only the one that it was trained on is known.
    supervisor: str = "off"
    supervision: dict[str, Any] = {}  # the task's keys that turn that supervisor on
    actions: Literal["greedy", "sampled"] = "greedy"
    discount: float = 0.99
    frozen: dict[str, Any] = {}  # the groups that it does not play, each with its members and who played it
    plug_ins: dict[str, PlugInPrint] = {}  # by the key that names each
    validation: dict[str, float] = {}
    unsupervised: dict[str, float] = {}  # on the same scenes
    cautions: list[str] = []

    @classmethod
    def of(cls, record: dict[str, Any], candidate: dict[str, Any]) -> Self:
        """From a variant's record in selection.json, and one of its candidates."""
        return cls.model_validate(record["scored_on"] | candidate)

    def plain(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def save(self, folder: Path) -> None:
        write_json(folder / SCORING, self.plain())

    def warning(self, policy: object) -> str:
        text = f"{policy} was scored under the supervisor {self.supervisor}, which is part of its task."
        if "collision_rate" in self.unsupervised:
            alone, under = (figures["collision_rate"] for figures in (self.unsupervised, self.validation))
            text += f" Without it, it crashed in {alone:.2%} of validation scenes, against {under:.2%}."
        return f"{text} policy.env() builds that task."


def scoring_of(folder: Path) -> Scoring:
    """From its own file, or the study that it is a checkpoint of. Otherwise it knows only how it was trained."""
    card, folder = read_card(folder), folder.resolve()
    for file in (folder / SCORING, migrations.scoring_file_of_a_model(folder)):
        if file.is_file():
            return _read(file, card)
    return _in_its_study(folder, card) or _as_trained(card)


def _read(file: Path, card: PolicyCard) -> Scoring:
    try:
        scoring = Scoring.model_validate(read_json(file))
    except ValidationError as error:
        problem = error.errors()[0]
        raise PipelineError(f"{file} is damaged: {'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None
    check_format(file, scoring.plain(), FORMAT_VERSION)
    if scoring.pin and not scoring.pin.endswith(card.fingerprint):
        raise PipelineError(f"{file} is about other weights ({scoring.pin}) than those beside it ({card.fingerprint}).")
    return scoring


def _in_its_study(folder: Path, card: PolicyCard) -> Scoring | None:
    for results in folder.parents[2:5]:  # of select/best/<variant> or train/<variant>/<seed>/checkpoints/<number>
        stage, *inside = folder.relative_to(results).parts
        if stage not in ("select", "train") or not (selection := results / "select" / "selection.json").is_file():
            continue
        variant = inside[stage == "select"]
        record = read_json(selection).get(variant, {})
        runs = [run for run in record.get("runs", ()) if run["run_seed"] == card.origin.get("run_seed")]
        candidates = [one for run in runs for one in run["candidates"]]
        own: dict[str, Any] = next((one for one in candidates if one["pin"].endswith(card.fingerprint)), {})
        if own or (candidates and _lies_beside(folder, candidates[-1])):
            known = _as_trained(card).plain() | {"variant": variant}
            return Scoring.model_validate(known | migrations.scored_on(selection, variant, record) | own)
    return None


def _lies_beside(checkpoint: Path, candidate: dict[str, Any]) -> bool:
    """If not, the run was trained again since the selection."""
    other = checkpoint.with_name(f"{candidate['checkpoint']:06d}")
    return other.is_dir() and candidate["pin"].endswith(read_card(other).fingerprint)


def _as_trained(card: PolicyCard) -> Scoring:
    """From the task's saved settings, which are not loaded, since they may name plug-ins."""
    task, plug_ins = card.origin.get("task", {}), card.origin.get("plug_ins", {})
    frozen = card.origin.get("frozen", {})
    if not task.get("supervisor_horizon"):
        return Scoring(plug_ins=plug_ins, frozen=frozen)
    keys = {key: task[key] for key in ("supervisor", "supervisor_horizon", "supervisor_extension") if key in task}
    given = keys.get("supervisor")
    label = given.get("name") if isinstance(given, dict) else f"{given} {keys['supervisor_horizon']}"
    if given == "joint" and keys.get("supervisor_extension"):
        label = f"{label}+{keys['supervisor_extension']}"
    return Scoring(supervisor=label, supervision=keys, plug_ins=plug_ins, frozen=frozen)
