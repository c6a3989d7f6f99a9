"""Rescores each run's best checkpoints on fresh validation scenes, and picks one per run and one run per variant."""

import shutil
from typing import Any

import pandas as pd

from marl_pipeline.console import plural, say
from marl_pipeline.errors import PipelineError
from marl_pipeline.evaluation.selection import pick, shortlist
from marl_pipeline.evaluation.settings import Pin, SelectSettings
from marl_pipeline.evaluation.summary import Summary, known, summarize
from marl_pipeline.files import replacing_folder, write_json
from marl_pipeline.policies.card import read_card
from marl_pipeline.stages.inputs import SelectInput
from marl_pipeline.stages.scoring import score, trained_runs
from marl_pipeline.study import Study
from marl_pipeline.tables import read_table, write_table

PINNED = "Pinned in select.pin."


def run(study: Study) -> None:
    variants = SelectInput.read(study).variants
    rules = {name: variant.select or SelectSettings() for name, variant in variants.items()}
    pins = {name: _checked_pin(study, name, rule.pin[name]) for name, rule in rules.items() if name in rule.pin}
    curves = read_table(study.output("interval-eval") / "curves.csv").groupby(["variant", "run_seed"])

    entries, candidates = [], []
    for (name, seed), run in trained_runs(study, variants).items():
        curve = curves.get_group((name, seed)).set_index("checkpoint").loc[:, "episodes":].to_dict("index")
        curve = {checkpoint: known(figures) for checkpoint, figures in curve.items()}
        pinned = {pins[name].checkpoint} if name in pins and pins[name].run_seed == seed else set()
        for checkpoint in sorted({*shortlist(curve, rules[name]), *pinned}):
            entries.append(run.entry(checkpoint))
            pin = Pin(seed, checkpoint, read_card(run.folder.policy(checkpoint)).fingerprint)
            candidates.append({"checkpoint": checkpoint, "pin": str(pin), "interval_eval": curve[checkpoint]})
    say(f"select: {plural(len(entries), 'candidate')} on fresh validation scenes", style="bold")

    tables = score(study, entries)
    by_run: dict[str, dict[int, list[dict[str, Any]]]] = {}
    for entry, candidate, rows in zip(entries, candidates, tables, strict=True):
        of_variant = by_run.setdefault(entry.labels["variant"], {})
        of_variant.setdefault(entry.labels["run_seed"], []).append(candidate | {"validation": known(summarize(rows))})
    selection = {name: _select(runs, rules[name], pins.get(name)) for name, runs in by_run.items()}

    with replacing_folder(study.output("select")) as draft:
        write_table(draft / "episodes.csv", pd.concat(tables, ignore_index=True))
        write_json(draft / study.selection.name, selection)
        for name, record in selection.items():
            best = record["best"]
            shutil.copytree(study.run(name, best["run_seed"]).policy(best["checkpoint"]), draft / "best" / name)
            say(f"  {name}: seed {best['run_seed']}, checkpoint {best['checkpoint']}. {best['reason']}")


def _select(candidates: dict[int, list[dict[str, Any]]], rule: SelectSettings, pin: Pin | None) -> dict[str, Any]:
    runs: dict[int, dict[str, Any]] = {}
    for seed, of_run in candidates.items():
        scores: dict[int, Summary] = {candidate["checkpoint"]: candidate["validation"] for candidate in of_run}
        if pin and pin.run_seed == seed:
            checkpoint, reason = pin.checkpoint, PINNED
        elif rule.rule == "last":
            checkpoint, reason = max(scores), "The last checkpoint."
        else:
            checkpoint, reason = pick(scores, rule, "candidate")
        chosen = {"run_seed": seed, "checkpoint": checkpoint, "reason": reason, "validation": scores[checkpoint]}
        runs[seed] = chosen | {"candidates": of_run}
    validation = {seed: run["validation"] for seed, run in runs.items()}
    seed, reason = (pin.run_seed, PINNED) if pin else pick(validation, rule, "run")
    best = {"run_seed": seed, "checkpoint": runs[seed]["checkpoint"], "reason": reason, "pinned": bool(pin)}
    return {"rule": rule.rule, "split": "validation", "best": best, "runs": list(runs.values())}


def _checked_pin(study: Study, variant: str, text: str) -> Pin:
    pin = Pin.parse(text)
    found = read_card(study.run(variant, pin.run_seed).policy(pin.checkpoint)).fingerprint
    if found != pin.fingerprint:
        raise PipelineError(
            f"select.pin.{variant} names the weights {pin.fingerprint}, but that checkpoint now holds {found}: "
            "the settings, code or machine that trained it have changed. Pick again, or remove the pin."
        )
    return pin
