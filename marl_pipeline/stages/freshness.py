"""Keeps a stage that is run on its own from putting new settings' names on old results."""

from pathlib import Path

from marl_pipeline.errors import PipelineError
from marl_pipeline.files import digest_of, read_json, write_json
from marl_pipeline.stages import STAGES
from marl_pipeline.study import RESULTS_FORMAT, STAMP, Study, read_stamp

_CHAIN = STAGES[STAGES.index("train") : STAGES.index("plot")]  # the stages whose output a later one reads


def check_inputs(study: Study, stage: str) -> None:
    for earlier in _CHAIN[: max(STAGES.index(stage) - 1, 0)]:
        stamp = _stamp_file(study, earlier)
        if not stamp.is_file() or read_stamp(stamp).get("settings") != _settings_digest(study, earlier):
            raise PipelineError(
                f"{study.output(earlier)} is missing or was made with other settings, so `{stage}` cannot use it. "
                f"Run `{earlier}` first, or the whole pipeline."
            )


def stamp_output(study: Study, stage: str) -> None:
    if stage in _CHAIN:
        write_json(
            _stamp_file(study, stage), {"format_version": RESULTS_FORMAT, "settings": _settings_digest(study, stage)}
        )


def _stamp_file(study: Study, stage: str) -> Path:
    return study.output(stage) / STAMP


def _settings_digest(study: Study, stage: str) -> str:
    """Of this stage's settings and all before. Code is left out, so that an edit with no effect stops here."""
    plans = [(run["variant"], run["plan"]) for run in read_json(study.settings("train"))["runs"]]
    scoring = [read_json(study.settings(name))["variants"] for name in _CHAIN[1 : _CHAIN.index(stage) + 1]]
    return digest_of([plans, scoring])
