"""Rescores each run's best checkpoints on fresh validation scenes, and picks one per run and one run per variant."""

import shutil
from typing import Any

import pandas as pd

from marl_pipeline.console import say
from marl_pipeline.errors import PipelineError
from marl_pipeline.evaluation import cautions
from marl_pipeline.evaluation.selection import cautions_of, doubts, pick, shortlist
from marl_pipeline.evaluation.settings import Pin, SelectSettings
from marl_pipeline.evaluation.summary import known, summarize
from marl_pipeline.files import read_json, replacing_folder, write_json
from marl_pipeline.policies.card import read_card
from marl_pipeline.stages.inputs import SelectInput
from marl_pipeline.stages.scoring import TrainedRun, score, trained_runs
from marl_pipeline.study import Study
from marl_pipeline.tables import read_table, write_table
from marl_pipeline.wording import plural

PINNED = "Pinned in select.pin."


def run(study: Study) -> None:
    variants = SelectInput.read(study).variants
    rules = {name: variant.select or SelectSettings() for name, variant in variants.items()}
    pins = {name: _checked_pin(study, name, rule.pin[name]) for name, rule in rules.items() if name in rule.pin}
    curves = read_table(study.output("interval-eval") / "curves.csv").groupby(["variant", "run_seed"])

    shortlisted = [
        (run, candidate)
        for (name, seed), run in trained_runs(study, variants).items()
        for candidate in _candidates(run, curves.get_group((name, seed)), rules[name], pins.get(name))
    ]
    say(f"select: {plural(len(shortlisted), 'candidate')} on fresh validation scenes", style="bold")
    # A model is often used without its supervisor, so it is scored both ways. Only the first chooses.
    alone = [(run, candidate) for run, candidate in shortlisted if run.settings.conditions[0].task.supervision()]
    entries = [run.entry(candidate["checkpoint"]) for run, candidate in shortlisted]
    entries += [
        run.entry(candidate["checkpoint"], run.settings.conditions[0].unsupervised()) for run, candidate in alone
    ]
    tables = score(study, entries)
    tables, tables_alone = tables[: len(shortlisted)], tables[len(shortlisted) :]

    by_run: dict[str, dict[int, list[dict[str, Any]]]] = {}
    for (run, candidate), rows in zip(shortlisted, tables, strict=True):
        candidate["validation"] = known(summarize(rows))
        candidate["cautions"] = cautions_of(candidate["validation"], candidate.pop("doubt"), rules[run.variant])
        by_run.setdefault(run.variant, {}).setdefault(run.seed, []).append(candidate)
    for (_, candidate), rows in zip(alone, tables_alone, strict=True):
        candidate["unsupervised"] = known(summarize(rows))
    selection: dict[str, Any] = {
        name: {"scored_on": variants[name].conditions[0].task.scored_on()} | _select(runs, rules[name], pins.get(name))
        for name, runs in by_run.items()
    }

    with replacing_folder(study.output("select")) as draft:
        write_table(draft / "episodes.csv", pd.concat(tables, ignore_index=True))
        if tables_alone:
            write_table(draft / "unsupervised.csv", pd.concat(tables_alone, ignore_index=True))
        write_json(draft / study.selection.name, selection)
        for name, record in selection.items():
            best = record["best"]
            shutil.copytree(study.run(name, best["run_seed"]).policy(best["checkpoint"]), draft / "best" / name)
            say(f"  {name}: seed {best['run_seed']}, checkpoint {best['checkpoint']}. {best['reason']}")
            if caution := cautions.of_runs(record["runs"]):
                say(f"  {name}: caution: {caution}.", style="yellow")


def _candidates(run: TrainedRun, rows: pd.DataFrame, rule: SelectSettings, pin: Pin | None) -> list[dict[str, Any]]:
    curve = rows.set_index("checkpoint").loc[:, "episodes":].to_dict("index")
    curve = {checkpoint: known(figures) for checkpoint, figures in curve.items()}
    warm_start = bool(read_json(run.folder.summary)["plan"]["start_from"])
    doubted = doubts(curve, rule, run.settings.conditions[0].task.stands_still, warm_start)
    pinned = {pin.checkpoint} if pin and pin.run_seed == run.seed else set()
    return [
        {
            "checkpoint": checkpoint,
            "pin": str(Pin(run.seed, checkpoint, read_card(run.folder.policy(checkpoint)).fingerprint)),
            "interval_eval": curve[checkpoint],
            "doubt": doubted.get(checkpoint),
        }
        for checkpoint in sorted({*shortlist(curve, rule, doubted), *pinned})
    ]


def _select(candidates: dict[int, list[dict[str, Any]]], rule: SelectSettings, pin: Pin | None) -> dict[str, Any]:
    runs: dict[int, dict[str, Any]] = {}
    for seed, of_run in candidates.items():
        by_checkpoint = {candidate["checkpoint"]: candidate for candidate in of_run}
        if pin and pin.run_seed == seed:
            checkpoint, reason = pin.checkpoint, PINNED
        elif rule.rule == "last":
            checkpoint, reason = max(by_checkpoint), "The last checkpoint."
        else:
            checkpoint, reason = _pick(by_checkpoint, rule, "candidate")
        chosen = {key: by_checkpoint[checkpoint][key] for key in ("validation", "cautions")}
        runs[seed] = {"run_seed": seed, "checkpoint": checkpoint, "reason": reason, **chosen, "candidates": of_run}

    seed, reason = (pin.run_seed, PINNED) if pin else _pick(runs, rule, "run")
    best = {"run_seed": seed, "checkpoint": runs[seed]["checkpoint"], "reason": reason, "pinned": bool(pin)}
    return {"rule": rule.rule, "split": "validation", "best": best, "runs": list(runs.values())}


def _pick(field: dict[int, dict[str, Any]], rule: SelectSettings, noun: str) -> tuple[int, str]:
    doubted = {key: one for key in field for one in field[key]["cautions"] if one != cautions.OVER_LIMIT}
    return pick({key: entry["validation"] for key, entry in field.items()}, rule, noun, doubted)


def _checked_pin(study: Study, variant: str, text: str) -> Pin:
    pin = Pin.parse(text)
    found = read_card(study.run(variant, pin.run_seed).policy(pin.checkpoint)).fingerprint
    if found != pin.fingerprint:
        raise PipelineError(
            f"select.pin.{variant} names the weights {pin.fingerprint}, but that checkpoint now holds {found}: "
            "the settings, code or machine that trained it have changed. Pick again, or remove the pin."
        )
    return pin
