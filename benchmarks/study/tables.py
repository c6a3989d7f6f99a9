"""The study's tables in docs/results.md. Each stands between two comments that name it."""

import re
from functools import cache

import pandas as pd

from benchmarks.study.shipped import SUMMARIES
from benchmarks.study.summary import Summary
from benchmarks.versions import REPOSITORY
from marl_pipeline.core.metrics import CRASHED, RETURN, among
from marl_pipeline.core.tables import read_table
from marl_pipeline.evaluation.settings import MAIN
from marl_pipeline.report.text_table import Column, Row, count, tabulate, text, with_interval
from marl_pipeline.stats.differences import Side, difference
from marl_pipeline.stats.intervals import estimate
from marl_pipeline.tasks.merge.settings.metrics import FLOW_METRICS
from marl_pipeline.tasks.merge.views.drawing import PUBLISHED

PAGE = REPOSITORY / "docs/results.md"
SWITCHED = "supervisor_switched"
VARIANT, MEAN = text("Variant", "variant"), Column("Return", "return_mean", "{:.1f}")
CRASHES = Column("Collisions", "collision_rate", "{collision_rate:.2%} (≤{collision_rate_upper:.2%})".format_map)
RATE, MERGED = Column("Collisions", "collision_rate", "{:.2%}"), Column("Merged", "merged_share", "{:.1%}")
summary = cache(Summary)


def _markdown(rows: list[Row], *columns: Column) -> str:
    table = tabulate(pd.DataFrame(rows), list(columns), "")
    lines = [table.headings, ["--:" if numeric else "---" for numeric in table.numeric], *table.rows]
    return re.sub(r"(?<=[ \[(])-(?=\d)", "−", "".join(f"| {' | '.join(line)} |\n" for line in lines))


def _brief(row: Row) -> str:
    return f"{row['return_mean']:.1f}; {row['collision_rate']:.2%}"


def _verdict(row: Row) -> str:
    if row["verdict"] != "inconclusive":
        return f"{row['interval']} **{row['verdict']}**"
    return f"{row['interval']} open" + (", but no worse" if row["no_worse"] else "")


def _with_verdicts(study: Summary, variants: list[str], *more: Row) -> str:
    """Each row of a verdict is of one variant against the study's one baseline."""
    rows = {variant: study.figures(variant) for variant in variants}
    for metric in (RETURN, CRASHED):
        for one in study.verdicts(metric):
            rows[one["variant"]][f"{metric.name}_verdict"] = _verdict(one)
    gaps = text("Difference in return", "return_verdict"), text("In collisions, points", "crashed_verdict")
    return _markdown([*rows.values(), *more], VARIANT, count("Seeds", "runs"), MEAN, RATE, *gaps)


def default() -> str:
    study = summary("default")
    ours = study.figures("default") | estimate(study.returns("default").to_numpy()).columns("return_mean")
    rows = [ours | {"variant": "The trained policies"}]
    drivers = study.drivers.query("driver in ('idm', 'random')")
    rows += [study.figures("default", SWITCHED) | {"variant": "The same, under the supervisor `joint`"}]
    rows += [row | {"variant": f"The driver `{row['driver']}`"} for row in drivers.to_dict("records")]
    speed = Column("Speed, m/s", "mean_speed", "{:.1f}")
    return _markdown(
        rows, text("Who drives", "variant"), with_interval("Return", "return_mean"), CRASHES, speed, MERGED
    )


def paper() -> str:
    study = summary("paper")
    return _with_verdicts(study, [name for name in study.variants if name.endswith("-hard")])


def densities() -> str:
    study, published, rows = summary("paper"), PUBLISHED.set_index("density"), dict[str, Row]()
    for variant in study.variants:
        learner, _, density = variant.partition("-")
        theirs, ours = published.loc[density, f"published_{learner}"], study.figures(variant, "published_curve")
        cell = f"{_brief(study.figures(variant))}; {ours['return_mean']:.0f} ({theirs})"
        rows.setdefault(learner, {"variant": learner})[density] = cell
    return _markdown([*rows.values()], text("Learner", "variant"), *(Column(one, one) for one in published.index))


def ablations() -> str:
    return _with_verdicts(summary("ablations"), summary("ablations").variants)


def leaning() -> str:
    study, rows = summary("ablations"), []
    for variant, on, off in (("method", MAIN, SWITCHED), ("no-supervisor", SWITCHED, MAIN)):
        cells = {"on": _brief(study.figures(variant, on)), "off": _brief(study.figures(variant, off))}
        rows.append(cells | {"variant": "Under the supervisor" if on == MAIN else "Without it"})
    return _markdown(
        rows, text("Trained", "variant"), Column("Tested under it", "on"), Column("Tested without it", "off")
    )


def comparison() -> str:
    study = summary("comparison")
    return _with_verdicts(
        study, study.variants, *study.drivers.rename(columns={"driver": "variant"}).to_dict("records")
    )


def _peak_rows(sweep: str, drivers: list[str]) -> list[Row]:
    """With no CAV it is the same whoever would drive, so those scenes stand once."""
    episodes = summary("motorway").sweeps
    humans = episodes[episodes["condition"] == f"{sweep.removesuffix('_with_faults')}=0"].drop_duplicates("scene")
    rows = [humans.mean(numeric_only=True).to_dict() | {"variant": "Humans alone", "scenes": len(humans)}]
    for driver in drivers:
        own = episodes[(episodes["variant"] == driver) & episodes["condition"].str.match(rf"{sweep}=(?!0$)")]
        for condition, found in own.groupby("condition", sort=False):
            row = found.mean(numeric_only=True).to_dict() | {"variant": driver, "share": float(condition.split("=")[1])}
            row |= {"collisions": f"{found['crashed'].sum():.0f} of {len(found)}"}
            rows.append(row | {f"{key}_gain": _gain(found, humans, key) for key in ("breakdown_time", "throughput")})
    return rows


def _gain(episodes: pd.DataFrame, humans: pd.DataFrame, metric: str) -> str:
    """Over humans alone in the same scenes, with its 95% interval."""
    scores = episodes.pivot(index="run_seed", columns="scene", values=metric)
    theirs = humans.set_index("scene").loc[scores.columns, metric].to_numpy()[None]
    found = difference(Side(scores.to_numpy(), trained=len(scores) > 1), Side(theirs, trained=False))
    assert found
    return "{:+,.0f} [{:+,.0f}, {:+,.0f}]".format(found.value, *found.interval(0.05))


def _peak(rows: list[Row]) -> str:
    return _markdown(
        rows,
        text("Driver", "variant"),
        Column("CAVs", "share", "{:.0%}"),
        count("Breakdown, s", "breakdown_time"),
        Column("Against humans", "breakdown_time_gain"),
        count("Throughput, veh/h", "throughput"),
        Column("Against humans", "throughput_gain"),
        count("Travel time, s", "travel_time"),
        Column("Scenes with a collision", "collisions"),
        Column("Comfortable", "comfortable", "{:.0%}"),
    )


def peak() -> str:
    return _peak(_peak_rows("peak", ["cooperative", "selfish", "idm"]))


def peak_in_sumo() -> str:
    return _peak(_peak_rows("peak_in_sumo", ["cooperative", "selfish", "idm"]))


def peak_with_faults() -> str:
    return _peak(_peak_rows("peak_with_faults", ["cooperative", "selfish"])[1:])


def motorway_verdicts() -> str:
    metrics = [among(FLOW_METRICS, name) for name in ("breakdown_time", "travel_time")]
    rows: dict[str, Row] = {}
    for metric in metrics:
        for one in summary("motorway").verdicts(metric):
            rows.setdefault(one["against"], {"against": one["against"]})[metric.name] = _verdict(one)
    return _markdown([*rows.values()], text("Against", "against"), *(text(one.heading, one.name) for one in metrics))


def transfer() -> str:
    places = {
        MAIN: "The published task",
        "realistic_humans": "Its road, among the motorway's humans",
        "one_lane_motorway": "The motorway, with one through lane",
        "motorway": "The motorway, with its two",
    }
    rows = [summary("motorway").figures("published", name) | {"place": place} for name, place in places.items()]
    return _markdown(
        rows, text("Tested on", "place"), RATE, MERGED, Column("Comfortable", "comfortable_mean", "{:.0%}")
    )


def shipped() -> str:
    rows = []
    for name, own in read_table(SUMMARIES).groupby("policy", sort=False):
        found = {row["condition"]: row for row in own.to_dict("records")}
        rows.append(found[MAIN] | {key: _brief(row) for key, row in found.items()} | {"variant": f"`{name}`"})
    others = ("No supervisor", "unsupervised"), ("In SUMO", "sumo"), ("Realistic humans", "realistic_humans")
    comfort = Column("Comfortable", "comfortable_mean", "{:.0%}")
    return _markdown(rows, text("Policy", "variant"), MEAN, CRASHES, comfort, *(Column(*one) for one in others))


TABLES = {
    table.__name__: table
    for table in (
        *(default, paper, densities, ablations, leaning, comparison),
        *(peak, peak_in_sumo, peak_with_faults, motorway_verdicts, transfer, shipped),
    )
}


def filled(page: str) -> str:
    blocks = re.compile(r"(<!-- table (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    return blocks.sub(lambda block: f"{block[1]}\n{TABLES[block[2]]()}\n{block[3]}", page)
