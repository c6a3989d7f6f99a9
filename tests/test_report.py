"""The report in a real browser with no network, and the exports."""

import json
import os
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import AWKWARD_NAME, cli, open_store, tiny_study
from tensorboardX.proto.event_pb2 import Event

from marl_pipeline.core.metrics import CRASHED, RETURN
from marl_pipeline.core.tables import read_table, write_table
from marl_pipeline.core.wording import amount
from marl_pipeline.report.latex import as_latex
from marl_pipeline.report.opening import sentences
from marl_pipeline.report.tables import conditions_table
from marl_pipeline.report.text_table import as_markdown, number, split_to_fit, tabulate, text


@pytest.mark.drill
@pytest.mark.tools
def test_the_page_works_offline(study, browser):
    page, trouble = browser.new_context(offline=True, viewport={"width": 1300, "height": 900}).new_page(), []
    page.on("pageerror", trouble.append)
    page.on("dialog", trouble.append)
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("request", lambda request: request.url.startswith("http") and trouble.append(request.url))
    page.goto((study / "results/plot/report.html").as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(section => section.open = true)")
    page.wait_for_function("!document.querySelector('figure.chart:not([data-state=drawn])')", timeout=120_000)

    metrics = json.loads((study / "results/metrics.json").read_text())
    assert f"{max(figures['return_mean'] for figures in metrics.values()):.1f}" in page.inner_text(".result")
    (verdict,) = read_table(study / "results/plot/tables/verdicts.csv").query("metric == 'return'")["verdict"]
    claims = re.findall(r"is (better|worse) in return", page.inner_text("main"))
    assert claims == [verdict] * (verdict in ("better", "worse"))
    assert page.locator("#table-verdicts tbody tr").count() == 2
    assert page.eval_on_selector("#table-headline .scroll", "box => box.scrollWidth <= box.clientWidth")
    legend = page.locator("#figure-return_against_collisions .role-legend-label").all_text_contents()
    assert {"idle", "merge_now", "brake", "random"} <= set(legend)
    names = page.locator("#table-headline td:first-child").all_inner_texts()
    assert names[:2] == ["007", AWKWARD_NAME]
    assert names.count("random (scripted)") == 2  # once for each supervisor setting
    assert page.locator("img").count() == 0

    for figure in page.locator("figure.chart").all():
        assert figure.locator("svg .mark-line path, svg .mark-symbol path").count() > 0
        caption = figure.locator("figcaption").inner_text()
        assert all(word in caption for word in ("split", "checkpoint", "n = ")), caption
    crashes = read_table(study / "results/test/episodes.csv").query("condition == 'main' and crashed == 1")
    assert page.locator("#table-crashes code").count() == len(crashes) > 0
    assert page.evaluate("document.querySelector('video').duration") > 1

    page.locator("#figure-learning_curves .mark-symbol.role-mark path").last.hover(force=True)
    page.wait_for_selector("#vg-tooltip-element.visible")
    assert "checkpoint" in page.inner_text("#vg-tooltip-element")
    assert trouble == []


@pytest.mark.tools
def test_every_figure_and_table_of_the_page_is_also_a_file(study):
    folder = study / "results/plot"
    links = re.findall(r'href="((?:figures|tables)/[^"]+)"', (folder / "report.html").read_text())
    assert {link.rpartition(".")[2] for link in links} == {"png", "pdf", "csv", "md", "tex"}
    assert all((folder / link).stat().st_size > 50 for link in links)
    assert (folder / "figures/learning_curves.pdf").read_bytes().startswith(b"%PDF")
    assert np.asarray(Image.open(folder / "figures/learning_curves.png")).std() > 5


@pytest.mark.tools
def test_the_bias_table_compares_the_right_things(study):
    bias = read_table(study / "results/plot/tables/selection_bias.csv").set_index("variant").loc["007"]
    last = read_table(study / "results/test/last_checkpoints.csv").query("variant == '007'")
    test = json.loads((study / "results/metrics.json").read_text())["007"]["return_mean"]
    runs = json.loads((study / "results/select/selection.json").read_text())["007"]["runs"]
    assert set(last["checkpoint"]) == {120}
    assert bias["selected_minus_last"] == pytest.approx(test - last["return"].mean(), abs=1e-4)
    validation = np.mean([run["validation"]["return_mean"] for run in runs])
    assert bias["validation_minus_test"] == pytest.approx(validation - test, abs=1e-4)


@pytest.mark.tools
def test_marl_eval_has_the_curves_and_the_real_test(study):
    run = json.loads((study / "results/plot/marl_eval.json").read_text())["merge"]["easy"]["007"]["seed_1"]
    assert list(run) == ["step_0", "step_1", "step_2", "absolute_metrics"]
    assert 0 == run["step_0"]["step_count"] < run["step_1"]["step_count"] < run["step_2"]["step_count"]
    mine = "variant == '007' and run_seed == 1 and condition == 'main'"
    curve, test = (
        read_table(study / f"results/{stage}/episodes.csv").query(mine) for stage in ("interval_eval", "test")
    )
    assert run["step_1"]["return"] == list(curve.query("checkpoint == 60")["return"])
    assert run["absolute_metrics"]["return"] == list(test["return"])


@pytest.mark.tools
def test_the_published_codes_arrays_load_without_pickle(study):
    folder = study / "results/plot/arrays/007/seed-0"
    arrays = {f"{path.parent.name}/{path.stem}": np.load(path, allow_pickle=False) for path in folder.rglob("*.npy")}
    assert arrays["train/eval_rewards"].shape == (3,)
    assert {arrays[f"train/{name}"].shape for name in ("episode_rewards", "epoch_steps", "average_speed")} == {(120,)}
    assert {arrays[f"test/{name}"].shape for name in ("eval_rewards", "eval_steps", "eval_avg_speeds")} == {(20,)}
    assert (
        arrays["test/vehicle_position"].shape
        == arrays["test/vehicle_speed"].shape
        == (1, 1, arrays["test/eval_steps"][0])
    )
    assert arrays["test/vehicle_speed"].mean() == pytest.approx(arrays["test/eval_avg_speeds"][0], abs=1e-5)


@pytest.mark.tools
def test_tensorboard_events_hold_the_curve(study):
    records, points = next((study / "results/plot/tensorboard/007/seed-0").iterdir()).read_bytes(), {}
    while records:  # a length and its checksum, then the event and its checksum
        length = int.from_bytes(records[:8], "little")
        event, records = Event.FromString(records[12 : 12 + length]), records[16 + length :]
        if event.summary.value and event.summary.value[0].tag == "interval_eval/return_mean":
            points[event.step] = event.summary.value[0].simple_value
    curve = read_table(study / "results/interval_eval/curves.csv").query("variant == '007' and run_seed == 0")
    assert points == pytest.approx(curve.set_index("checkpoint")["return_mean"].to_dict())


@pytest.mark.soak
@pytest.mark.tools
def test_a_failed_video_costs_no_result(study_copy):
    shutil.rmtree(study_copy / ".work/reports")
    assert "No video of" in cli(study_copy, "stage", "plot", IMAGEIO_FFMPEG_EXE="/no/such/ffmpeg")
    assert "No video of" in (study_copy / "results/plot/report.html").read_text()
    assert (study_copy / "results/plot/figures/learning_curves.png").is_file()


def test_names_stay_text_in_csv(tmp_path):
    names = ["=1+1", "-x", "@a", "'quoted", "007", "1e5", "NA", 'a,"b"']
    write_table(tmp_path / "names.csv", pd.DataFrame({"variant": names, "return": -1.5}))
    assert list(read_table(tmp_path / "names.csv")["variant"]) == names
    assert (tmp_path / "names.csv").read_text().splitlines()[1] == "'=1+1,-1.5"


def test_a_table_too_wide_for_the_terminal_goes_on_below_with_its_rows_names():
    scores = {f"m{place}": 1000.5 + place for place in range(12)}
    columns = [text("Variant", "variant"), *(number(key, key) for key in scores)]
    table = tabulate(pd.DataFrame([{"variant": "ours"} | scores]), columns, "")
    assert len(split_to_fit(table, 200)) == 1
    rows = [part.rows[0] for part in split_to_fit(table, 40)]
    assert all(row[0] == "ours" and len("  ".join(row)) <= 40 for row in rows)
    assert [cell for row in rows for cell in row[1:]] == table.rows[0][1:]


def test_a_caption_points_only_to_a_gap_that_is_there():
    rows = {"condition": ["short", "long"], "return_mean": 1.0, "return_gap": [0.5, None], "shared_scenes": 5}
    caption = conditions_table(pd.DataFrame(rows)).caption
    assert "In short, 5 scenes are divided among the seeds, so read its gap." in caption
    assert "In long, 5 scenes are divided among the seeds." in caption


def test_names_stay_text_in_latex_and_markdown():
    table = tabulate(pd.DataFrame({"variant": [r"[a] \input{x} 5% & $_^ <b>|"]}), [text("Variant", "variant")], "")
    expected = (
        r"{[}a{]} \textbackslash{}input\{x\} 5\% \& \$\_\textasciicircum{} \textless{}b\textgreater{}\textbar{} \\"
    )
    assert expected in as_latex(table, "names").splitlines()
    assert r"| \[a\] \\input{x} 5% \& \$\_^ \<b\>\| |" in as_markdown(table).splitlines()


@pytest.mark.tools
def test_a_policy_over_the_collision_limit_is_flagged_wherever_its_score_is(study):
    runs = json.loads((study / "results/select/selection.json").read_text())["007"]["runs"]
    over = [run["validation"]["collision_rate"] > 0.01 for run in runs]
    assert ["over_limit" in run["cautions"] for run in runs] == over
    assert all(run["checkpoint"] for run in runs)
    assert json.loads((study / "results/metrics.json").read_text())["007"]["seeds_over_limit"] == sum(over) > 0
    words, tables = f"over the collision limit ({sum(over)} of 3 seeds)", study / "results/plot/tables"
    files = [
        "headline.csv",
        "headline.md",
        "headline.tex",
        "verdicts.md",
        "conditions.md",
        "../../test/conditions.csv",
    ]
    assert [file for file in files if words not in (tables / file).read_text()] == []
    assert f"Caution for 007: {words}" in (study / "output.txt").read_text()
    first_screen = (study / "results/plot/report.html").read_text().partition('id="table-headline"')[0]
    assert words in first_screen
    assert "That limit is 1% of the validation scenes. The picked policy" in first_screen
    (parent,) = open_store(study).search_runs(["1"], "attributes.run_name = '007'")
    assert words in parent.data.tags["caution"]


def test_only_a_verdict_names_a_winner_and_never_without_its_cost():
    headline = pd.DataFrame({"variant": ["a", "b"], "scenario": "hard", "scripted": False, "return_mean": [60, 70]})
    results = SimpleNamespace(label=str, compared_metrics=[RETURN, CRASHED])
    rows = {"variant": "b", "against": "a", "condition": "main", "metric": ["return", "crashed"], "no_worse": False}
    rows["exploratory"] = False
    assert "“" not in "".join(sentences(results, headline, pd.DataFrame(rows | {"verdict": "inconclusive"})))
    _, claim = sentences(results, headline, pd.DataFrame(rows | {"verdict": ["better", "worse"]}))
    assert claim == "Against “a”, “b” is better in return and worse in collisions."
    _, claim = sentences(results, headline, pd.DataFrame(rows | {"verdict": "better", "exploratory": True}))
    assert claim.endswith("(exploratory).")


@pytest.mark.parametrize(
    ("value", "shown"), [(74.14, "74.1"), (0.04, "0.040"), (-0.0042, "-0.0042"), (0.5, "0.50"), (0, "0.0")]
)
def test_a_small_number_keeps_two_digits(value, shown):
    assert amount(value) == shown


@pytest.mark.soak
@pytest.mark.tools
def test_the_marl_eval_library_loads_every_run_of_any_study(tmp_path):
    if not os.environ.get("CI"):
        pytest.importorskip("marl_eval", reason="`make setup` installs it")
    from marl_eval.utils.data_processing_utils import create_matrices_for_rliable, data_process_pipeline

    variants = {
        "a, b": {},
        "other seeds": {"train.seeds": [5, 6]},
        "more seeds": {"train.seeds": [0, 1, 2]},
        "more checkpoints": {"train.checkpoint_every": 4},
        "elsewhere": {"task.density": "medium"},
    }
    task = {"density": "easy", "duration": 2}
    output = cli(tiny_study(tmp_path, {"task": task, "train.seeds": [0, 1], "variants": variants}), "run")
    assert "marl-eval needs a full grid" in output
    raw, loaded = json.loads((tmp_path / "results/plot/marl_eval.json").read_text()), {}
    for environment in raw:
        matrices, _ = create_matrices_for_rliable(data_process_pipeline(raw, []), environment, [])
        loaded |= {name.replace(";", ","): list(values.ravel()) for name, values in matrices["mean_return"].items()}
    policies = read_table(tmp_path / "results/test/policies.csv").groupby("variant")["return_mean"]
    assert loaded == {name: pytest.approx(list(returns), abs=1e-5) for name, returns in policies}
