"""The routing example keeps to every constraint in a file, or refuses the file."""

import pytest
from support import EXAMPLES, SQUARE, plan, trained_policy

from marl_pipeline.core.errors import PipelineError

ROOMY = SQUARE.replace("CAPACITY : 2", "CAPACITY : 9").replace("COMMENT : (Optimal value: 68)\n", "")
POINTS = ROOMY[ROOMY.index("NODE_COORD_SECTION") : ROOMY.index("DEMAND_SECTION")]
TABLE = "EDGE_WEIGHT_FORMAT : LOWER_ROW\nEDGE_WEIGHT_SECTION\n1\n9 2\n9 9 3\n5 9 9 4\n"


def with_lines(*lines):
    return ROOMY.replace("CAPACITY", "\n".join([*lines, "CAPACITY"]))


def settings(folder, text):
    (folder / "one.vrp").write_text(text)
    task = {"name": f"{EXAMPLES}/cvrp.py:Routing", "folder": str(folder)}
    return {"task": task, "learner": {"parallel_scenes": 16, "minibatches": 1}, "train__pool": {"quota": 150}}


@pytest.mark.parametrize(
    ("text", "length", "solved"),
    [
        (SQUARE, 68, 1),
        (ROOMY, 10 + 3 * 14 + 10, None),
        (with_lines("DISTANCE : 34"), 2 * 34, None),
        (with_lines("DISTANCE : 33"), 4 * 20, None),
        (with_lines("DISTANCE : 35", "SERVICE_TIME : 1"), 4 * 20, None),
        (ROOMY.replace("EUC_2D", "EXPLICIT").replace(POINTS, TABLE), 1 + 2 + 3 + 4 + 5, None),
    ],
    ids=["capacity", "free", "limit", "tight limit", "service", "explicit"],
)
def test_the_record_is_the_best_tour_that_the_file_allows(tmp_path, text, length, solved):
    records = []
    trained_policy(records.append, **settings(tmp_path, text))
    assert (-records[-1].score, records[-1].outcomes["solved"]) == (length, solved)
    assert records[-1].outcomes["gap_percent"] == (0 if solved else None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_lines("VEHICLES : 1"), "has VEHICLES, which this task cannot honour"),
        (ROOMY.replace("DEPOT_SECTION", "TIME_WINDOW_SECTION\n1 0 9\nDEPOT_SECTION"), "has TIME_WINDOW"),
        (with_lines("DISTANCE : 19"), "no truck can serve"),
        (ROOMY.replace("EUC_2D", "GEO"), "EUC_2D or EXPLICIT"),
        (ROOMY.replace("1\n-1", "1\n2\n-1"), "the one depot"),
        (ROOMY.replace("DIMENSION : 5", "DIMENSION : 6"), "each of its DIMENSION nodes"),
        ("nothing", "not a readable CVRP instance"),
    ],
    ids=range(7),
)
def test_what_it_cannot_honour_is_refused_before_training(tmp_path, text, message):
    with pytest.raises(PipelineError, match=f"one.vrp .*{message}"):
        plan(**settings(tmp_path, text))
