"""How each side of each run fares against random opponents, and against those of every run."""

import pandas as pd

from marl_pipeline.evaluation.cast import return_column
from marl_pipeline.evaluation.settings import CROSS_PLAY
from marl_pipeline.report.results import Results, span
from marl_pipeline.report.tables import RUN
from marl_pipeline.report.text_table import TextTable, number, tabulate, text


def cross_play_table(results: Results) -> TextTable:
    if not (results.study.output("test") / f"{CROSS_PLAY}.csv").is_file():
        return tabulate(pd.DataFrame(), [], "")
    episodes, rows = results.test(CROSS_PLAY), []
    headline = results.headline_episodes.set_index(["variant", "run_seed", "scene"]).sort_index()
    for (variant, first, seed), met in episodes.groupby(["variant", "side", "run_seed"], sort=False):
        cast = results.headline_conditions[variant].cast
        assert cast
        side = next(side for side in cast.sides if side[0] == str(first))
        for group in (group for group in side if group not in cast.frozen):
            alone = headline.loc[(variant, seed)].loc[met["scene"].unique(), return_column(group, against_random=True)]
            means = met.groupby("opponent_seed", sort=False)[return_column(group)].mean().add_prefix("seed_")
            rows.append({"variant": variant, "group": group, "run_seed": seed, "random": alone.mean(), **means})
    data = pd.DataFrame(rows).round(6)
    columns = [RUN[0], text("Group", "group"), RUN[1], number("Against random", "random")]
    columns += [number(f"Against seed {seed}", f"seed_{seed}") for seed in episodes["opponent_seed"].unique()]
    scenes = span(episodes.groupby("variant")["scene"].nunique())
    caption = (
        f"Test split, selected checkpoints; the group's mean return on the first {scenes} scenes. A policy that does "
        "well only against its own seed has learnt that opponent, and not the game."
    )
    return tabulate(data, columns, caption)
