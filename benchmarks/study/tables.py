"""The study's tables in docs/results.md. Each stands between two comments that name it."""

import re
from functools import cache

import pandas as pd

from benchmarks.study.summary import REPOSITORY, Summary
from marl_pipeline import pretrained
from marl_pipeline.evaluation.settings import MAIN
from marl_pipeline.policies.card import read_card
from marl_pipeline.report.merge.published import PUBLISHED
from marl_pipeline.report.tables import SUPERVISOR
from marl_pipeline.report.text_table import Column, Row, count, tabulate, text, with_interval
from marl_pipeline.stats.comparison import Question, verdicts
from marl_pipeline.stats.differences import Side, difference
from marl_pipeline.stats.intervals import estimate

PAGE = REPOSITORY / "docs/results.md"
SWITCHED = "supervisor_switched"
VARIANT, RETURN = text("Variant", "variant"), with_interval("Return", "return")
CRASHES = Column("Collisions", "collision_rate", "{collision_rate:.2%} (≤{collision_rate_upper:.2%})".format_map)
SPEED, MERGED = Column("Speed, m/s", "mean_speed", "{:.1f}"), Column("Merged", "merged_share", "{:.1%}")
VERSUS = [with_interval("Minus the method", "difference", signed=True), text("Verdict", "verdict")]
ON_THEIR_SCENES = Column("3 scenes", "three_scenes", "{:.0f}")
summary = cache(Summary)


def _markdown(rows: list[Row], *columns: Column) -> str:
    table = tabulate(pd.DataFrame(rows), list(columns), "")
    lines = [table.headings, ["--:" if numeric else "---" for numeric in table.numeric], *table.rows]
    return re.sub(r"(?<=[ \[])-(?=\d)", "−", "".join(f"| {' | '.join(line)} |\n" for line in lines))


def _estimated(name: str, scores: pd.DataFrame) -> Row:
    return estimate(scores.to_numpy()).columns(name)


def _row(study: Summary, variant: str, condition: str = MAIN) -> Row:
    return study.figures(variant, condition) | _estimated("return", study.returns(variant, condition))


def _three_scenes(study: Summary, variant: str) -> Row:
    return {"three_scenes": study.figures(variant, "published_curve")["return_mean"]}


def _against(study: Summary, method_of: dict[str, str]) -> dict[str, Row]:
    """Each variant against its method, with Holm's correction over them all."""
    pairs = [(variant, method) for variant, method in method_of.items() if variant != method]
    sides = {name: Side(study.returns(name).to_numpy()) for name in study.variants}
    found = [difference(sides[variant], sides[method]) for variant, method in pairs]
    keys = "difference", "difference_low", "difference_high", "verdict"
    return {
        variant: dict(zip(keys, (one.difference.value, *one.interval, one.word), strict=True))
        for (variant, _), one in zip(pairs, verdicts([Question([one]) for one in found if one]), strict=True)
    }


def default() -> str:
    rows = [_row(summary("default"), "default", condition) for condition in (MAIN, SWITCHED)]
    return _markdown(rows, SUPERVISOR._replace(numeric=False), RETURN, CRASHES, SPEED, MERGED)


def paper() -> str:
    study, published, rows = summary("paper"), PUBLISHED.set_index("density"), []
    versus = _against(study, {variant: f"method-{variant.partition('-')[2]}" for variant in study.variants})
    for variant in study.variants:
        learner, _, density = variant.partition("-")
        theirs = {"published": published.loc[density, f"published_{learner}"]}
        rows.append(_row(study, variant) | versus.get(variant, {}) | _three_scenes(study, variant) | theirs)
    return _markdown(rows, VARIANT, RETURN, CRASHES, MERGED, *VERSUS, ON_THEIR_SCENES, Column("Published", "published"))


def drivers() -> str:
    def cell(row: Row) -> str:
        half_width = 1.96 * row["return_std"] / row["episodes"] ** 0.5
        return f"{row['return_mean']:.1f} ± {half_width:.1f}; {row['collision_rate']:.1%}"

    table = summary("paper").drivers.sort_values("supervisor", kind="stable")
    rows = [
        {"driver": driver, "supervisor": supervisor, **{row["density"]: cell(row) for row in group.to_dict("records")}}
        for (driver, supervisor), group in table.groupby(["driver", "supervisor"], sort=False)
    ]
    densities = [Column(density, density) for density in table["density"].unique()]
    return _markdown(rows, text("Driver", "driver"), text("Supervisor", "supervisor"), *densities)


def ablations() -> str:
    study = summary("ablations")
    versus = _against(study, dict.fromkeys(study.variants, "method"))
    rows = [_row(study, variant) | versus.get(variant, {}) for variant in study.variants]
    return _markdown(rows, VARIANT, RETURN, *VERSUS, CRASHES, Column("Overridden", "override_rate", "{:.2%}"))


def supervisor_share() -> str:
    chosen = {
        "paper": ["method-easy", "method-medium", "method-hard", "mappo-hard", "maacktr-hard", "maa2c-hard"],
        "ablations": ["horizon-0"],
        "best": ["best-hard"],
    }
    rows = []
    for study, variant in ((summary(name), variant) for name, variants in chosen.items() for variant in variants):
        on, off = (MAIN, SWITCHED) if study.figures(variant)["supervisor_horizon"] else (SWITCHED, MAIN)
        alone, supervised = study.figures(variant, off), study.figures(variant, on)
        gain = _estimated("gain", study.returns(variant, on) - study.returns(variant, off))
        rows.append(alone | gain | {"supervisor": supervised["supervisor"], "left": supervised["collision_rate"]})
    return _markdown(
        rows,
        VARIANT,
        Column("Return alone", "return_mean", "{:.1f}"),
        Column("Collisions alone", "collision_rate", "{:.2%}"),
        text("Supervisor", "supervisor"),
        with_interval("It adds", "gain", signed=True),
        Column("Collisions under it", "left", "{:.2%}"),
    )


def best() -> str:
    study = summary("best")
    rows = [_row(study, variant) | _three_scenes(study, variant) for variant in study.variants]
    return _markdown(rows, VARIANT, RETURN, CRASHES, SPEED, MERGED, ON_THEIR_SCENES)


def shipped() -> str:
    policies, rows = summary("best").policies.set_index(["variant", "run_seed", "condition"]), []
    for name in pretrained.NAMES:
        seed = read_card(pretrained.locate(name)).origin["run_seed"]
        main, alone = (policies.loc[name, seed, condition] for condition in (MAIN, SWITCHED))
        without = f"{alone['return_mean']:.1f}; {alone['collision_rate']:.2%}"
        rows.append({"variant": f"`{name}`", "run_seed": seed, "without": without, **main})
    columns = Column("Seed", "run_seed"), count("Checkpoint", "checkpoint"), Column("Return", "return_mean", "{:.1f}")
    return _markdown(rows, text("POLICY", "variant"), *columns, CRASHES, Column("Without the supervisor", "without"))


TABLES = {table.__name__: table for table in (default, paper, drivers, ablations, supervisor_share, best, shipped)}


def filled(page: str) -> str:
    blocks = re.compile(r"(<!-- table (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    return blocks.sub(lambda block: f"{block[1]}\n{TABLES[block[2]]()}\n{block[3]}", page)
