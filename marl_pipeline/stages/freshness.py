"""Keeps a stage that is run on its own from putting new settings' names on old results."""

from pathlib import Path

from marl_pipeline.errors import PipelineError
from marl_pipeline.files import digest_of, read_json
from marl_pipeline.stages import STAGES
from marl_pipeline.study import Study

_CHAIN = STAGES[STAGES.index("train") : STAGES.index("plot")]  # the stages whose output a later one reads


def check_inputs(study: Study, stage: str) -> None:
    for earlier in _CHAIN[: max(STAGES.index(stage) - 1, 0)]:
        stamp = _stamp_file(study, earlier)
        if not stamp.is_file() or stamp.read_text() != _settings_digest(study, earlier):
            raise PipelineError(
                f"{study.output(earlier)} is missing or was made with other settings, so `{stage}` cannot use it. "
                f"Run `{earlier}` first, or the whole pipeline."
            )


def stamp_output(study: Study, stage: str) -> None:
    if stage in _CHAIN:
        _stamp_file(study, stage).write_text(_settings_digest(study, stage))


def _stamp_file(study: Study, stage: str) -> Path:
    return study.output(stage) / ".settings-digest"


def _settings_digest(study: Study, stage: str) -> str:
    """Of this stage's settings and all before. Code is left out, so that an edit with no effect stops here."""
    plans = [(run["variant"], run["plan"]) for run in read_json(study.settings("train"))["runs"]]
    scoring = [read_json(study.settings(name))["variants"] for name in _CHAIN[1 : _CHAIN.index(stage) + 1]]
    return digest_of([plans, scoring])
