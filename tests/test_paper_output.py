"""What goes from the report into a paper, and what explains a crash."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from support import ENVS, cli, refusal, run, tiny_study

from marl_pipeline.core.tables import read_table
from marl_pipeline.report import episode_tables
from marl_pipeline.report.charts import Marks

SWEPT = {
    "task": {"density": "hard", "sensing.position_noise": 1},
    "variants": {"talking": {"task.messages.loss": 0}, "silent": {}},
    "train.seeds": [0, 1],
    "test": {"episodes": 12, "baselines": True, "conditions": {"loss": {"sweep": {"messages.loss": [0, 1]}}}},
    "compare": {"baseline": "silent", "conditions": ["loss"]},
    "plot": {"style": "column", "formats": ["pdf", "svg"], "crash_figures": 1, "checkpoints": ["selected"]},
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tiny_study(tmp_path_factory.mktemp("paper"), SWEPT, with_store=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(episode_tables, "MOST_CRASHES", 2)
        return folder / "results/plot", cli(folder, "run", "--until=plot")


def test_the_headline_and_a_sweep_fit_one_column_and_the_run_ends_with_rival_and_verdicts(finished, browser):
    plot, output = finished
    _check_print(plot)
    assert re.search(r"\n idm .*\n[^$]*talking against silent", output.partition("report.html")[2])
    assert list(read_table(plot / "tables/verdicts.csv")["condition"].unique()) == ["loss=0", "loss=1"]
    flat = read_table(plot / "tables/sweeps.csv").query("variant == 'silent' and metric == 'return'")
    assert (len(flat), flat["mean"].nunique()) == (2, 1)

    page = browser.new_page(viewport={"width": 390, "height": 800})
    page.goto((plot / "report.html").as_uri())
    page.wait_for_function("!document.querySelector('main > figure.chart:not([data-state=drawn])')", timeout=120_000)
    widths = page.evaluate("[...document.querySelectorAll('figure.chart svg')].map(one => +one.getAttribute('width'))")
    assert max(widths) < 430
    assert page.locator("[id^=figure-crash_] svg").count() == 1
    assert page.locator("#table-crashes tbody tr").count() == 2 < len(read_table(plot / "tables/crashes.csv"))
    first = page.inner_text(".overview")
    assert all(words in first for words in ("MAPPO with the attention encoder", "8 episodes", "load_policy"))


def _check_print(plot):
    headline = (plot / "tables/headline.tex").read_text()
    assert r"\begin{table}" in headline
    assert re.findall(r"^(\w+) &", headline, re.MULTILINE) == ["talking", "silent", "idm"]
    size = re.search(r'width="([\d.]+)" height="([\d.]+)"', (plot / "figures/sweep_loss.svg").read_text())
    assert float(size[2]) < 4.5 * 72
    if shutil.which("pdflatex"):
        start = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\textwidth=516pt\columnsep=12pt"
        body = r"\input{tables/headline}\input{tables/verdicts}\noindent\includegraphics{figures/sweep_loss.pdf}"
        (plot / "paper.tex").write_text(rf"{start}\begin{{document}}{body}\end{{document}}")
        assert "Overfull" not in run(plot, "pdflatex", "-interaction=nonstopmode", "paper.tex")


@pytest.mark.drill
def test_keys_choose_rows_and_columns_and_long_text_is_cut(tmp_path):
    task = {
        "name": f"{ENVS}:Echo",
        "max_steps": 2,
        "options": {"mask": [1, 1, 1], "sees": "spaces.Discrete(3)" + " " * 900},
    }
    plot = {"rows": ["random", "b"], "columns": ["length", "seeds"], "formats": ["svg"]}
    settings = {"task": task, "variants": {"a": {}, "b": {}}, "test.baselines": True, "plot": plot}
    cli(tiny_study(tmp_path, settings, with_store=False), "run", "--until=plot")
    heading, _, *rows = (tmp_path / "results/plot/tables/headline.md").read_text().splitlines()[:4]
    assert (heading, [row.split()[1] for row in rows]) == ("| Variant | Length | Seeds | Caution |", ["random", "b"])
    assert len(read_table(tmp_path / "results/plot/tables/headline.csv")) == 3
    drawn = (tmp_path / "results/plot/figures/learning_curves.svg").read_text()
    assert float(re.search(r'width="([\d.]+)"', drawn)[1]) < 1100


def test_names_that_the_study_lacks_are_refused():
    refusal({"plot.columns": ["retrun"]}, "Did you mean return")
    refusal({"plot.rows": ["imd"]}, "Did you mean idm")
    refusal({"plot.panels": ["return"]}, "no test condition is a sweep")


def test_each_of_twelve_methods_has_its_own_colour_whoever_is_beside_it():
    def colours(names):
        scale = Marks("variant", names, order=list("abcdefghijkl")).color().to_dict()["scale"]
        return dict(zip(scale["domain"], scale["range"], strict=True))

    every = colours(list("abcdefghijkl"))
    assert len(set(every.values())) == 12
    assert colours(["k", "c"]).items() <= every.items()


def test_a_trace_has_what_each_cav_knew_wanted_and_did(tmp_path):
    cli(tmp_path, "replay", "best-hard", "--trace=own.csv", "--seed=3")
    trace = read_table(tmp_path / "own.csv")
    cavs, odds = trace.dropna(subset="proposed"), trace.dropna(subset="proposed").filter(like="probability_")
    assert set(cavs["kind"]) == {"cav"}
    np.testing.assert_allclose(odds.sum(axis=1), 1, atol=1e-5)
    assert list(odds.idxmax(axis=1)) == list("probability_" + cavs["proposed"])
    np.testing.assert_allclose(cavs["observed own.x / 150 m"] * 150, cavs["x"], atol=1e-3)

    messages = ["--set=task.messages.delay=0.2", "--set=task.supervisor=joint", "--set=task.duration=6"]
    output = cli(tmp_path, "replay", "random", "--trace=heard.csv", *messages)
    cavs = pd.read_csv(tmp_path / "heard.csv").dropna(subset="proposed")
    assert f"{(cavs['proposed'] != cavs['executed']).sum()} overrides" in output
    assert cavs.query("time == 0")["received"].isna().all()
    assert cavs.query("time > 0")["received"].str.match(r"\d+ \(0\.2 s old\)").all()
