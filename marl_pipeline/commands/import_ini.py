"""`import-ini`: writes a params.yaml from a settings file of the published code."""

import io
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from marl_pipeline.commands.init import TEMPLATES
from marl_pipeline.config.experiment import explained, load_experiment
from marl_pipeline.config.ini.keys import KNOWN
from marl_pipeline.config.ini.reader import read_entries
from marl_pipeline.config.ini.translation import Translation, translate
from marl_pipeline.config.params import Params
from marl_pipeline.core.console import say
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.files import replacing
from marl_pipeline.core.study import PARAMS_FILE

SCHEMA_FILE = "params.schema.json"
_COMMENT_COLUMN = 34


def import_settings(source: Path, learner: str, out: Path, force: bool) -> None:
    with explained(None, {}):
        defaults = Params.model_validate({"learner": {"name": learner, "preset": "standard"}})
    entries = read_entries(source)
    if not entries.keys() & set(KNOWN):
        raise PipelineError(f"{source} has no key of the published code, such as MAX_EPISODES or traffic_density.")
    translation = translate(entries, defaults)
    if out.exists() and out.samefile(source):
        raise PipelineError(f"{out} is the file to import. Name another with --out.")
    if out.exists() and not force and not _is_untouched(out):
        raise PipelineError(f"{out} exists. Add --force to replace it, or name another file with --out.")
    with replacing(out) as draft:
        draft.write_text(_as_yaml(translation, source, (out.parent / SCHEMA_FILE).exists()), encoding="utf-8")
    _report(translation, out)


def _is_untouched(path: Path) -> bool:
    """It holds what a fresh study's params.yaml does, or only defaults, so that replacing it loses no setting."""
    if path.name != PARAMS_FILE.name:
        return False
    try:
        found = _meaning(path)
    except PipelineError:
        return False
    return found in (_meaning(TEMPLATES / PARAMS_FILE.name), _meaning(None))


def _meaning(path: Path | None) -> list[object]:
    """A file may spell out the default conditions, so those are compared as planned."""
    experiment = load_experiment(path)
    settings = experiment.params.model_dump(exclude={"test": {"conditions"}}, serialize_as_any=True)
    return [settings, *(variant.test_conditions for variant in experiment.variants.values())]


def _as_yaml(translation: Translation, source: Path, has_schema: bool) -> str:
    document, order = CommentedMap(), list(Params.model_fields)
    for key in sorted(translation.settings, key=lambda key: (order.index(key.partition(".")[0]), key.count("."))):
        *sections, name = key.split(".")
        section, (value, comment, _) = document, translation.settings[key]
        for part in sections:
            section = section.setdefault(part, CommentedMap())
        section[name] = CommentedSeq(value) if isinstance(value, list) else value
        if isinstance(value, list):
            section[name].fa.set_flow_style()
        section.yaml_add_eol_comment(comment, name, column=_COMMENT_COLUMN)
    writer, text = YAML(), io.StringIO()
    writer.width = 4096
    if has_schema:
        text.write(f"# yaml-language-server: $schema={SCHEMA_FILE}\n")
    text.write(f"# Imported from {source.name!r}. A comment names the key that the value came from.\n")
    writer.dump(document, text)
    return text.getvalue()


def _report(translation: Translation, out: Path) -> None:
    say(f"Wrote {out} for {translation.settings['learner.name'].value}.", style="bold")
    for heading, notes in (("Dropped:", translation.dropped), ("Meaning differs:", translation.differing)):
        if notes:
            say(heading, style="bold")
        for entry, note in sorted(notes.items()):
            say(f"  {entry.key} (line {entry.line}): {note}")
    say("Not in the file, so set as in the published code:", style="bold")
    for key in translation.assumed:
        say(f"  {key}: {translation.settings[key].value}")
    say(f"Next: marl-pipeline run{'' if out == PARAMS_FILE else f' --params {out}'}")
