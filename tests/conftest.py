import os
import shutil

from marl_pipeline.core.processes import SWITCHED_OFF

os.environ.update(SWITCHED_OFF)  # first, since libraries read these as they load

import pytest
import torch
from filelock import FileLock
from support import AWKWARD_NAME, REPOSITORY, cli, new_study
from threadpoolctl import threadpool_limits

torch.set_num_threads(1)
threadpool_limits(1, "blas")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of hundreds of processes compiles the package again

WHOLE_STUDIES = {"study", "declared", "finished", "tuned", "compared"}  # fixtures that take many seconds to make
LONGEST = {"test_dvc.py", "test_mlflow.py", "test_prefect.py"}  # started first, so that both workers end together


@pytest.hookimpl(tryfirst=True)  # before -m chooses by the marks
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in LONGEST)
    met = set()
    for item in items:
        if WHOLE_STUDIES & set(item.fixturenames):
            item.add_marker("drill")
        if repeats := item.get_closest_marker("repeats"):
            is_kept = item.callspec.id in repeats.args if repeats.args else item.function not in met
            met.add(item.function)
            if not is_kept:
                item.add_marker("soak")


@pytest.fixture(scope="session")
def reference_data():
    folder = REPOSITORY.parent / "shared" / "data" / "merge"
    if not folder.is_dir():
        pytest.skip(f"the recordings of the published simulator are not at {folder}")
    return folder


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """A small finished study of two variants, made once for all test processes. Tests must not change it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "my étude"
    overrides = {
        "train.seeds": [0, 1, 2],
        "test.conditions": {"highway_env": {"episodes": 2}, "supervisor_switched": {}, "published_curve": {}},
        "variants": {"007": {}, AWKWARD_NAME: {"learner.name": "madqn", "evaluation.task.supervisor_horizon": 4}},
        "plot": {"formats": ["png", "pdf"], "dpi": 50, "videos": 1, "tensorboard": True},
    }
    with FileLock(f"{folder}.lock"):
        if not (folder / "output.txt").exists():
            shutil.rmtree(folder, ignore_errors=True)
            (folder / "output.txt").write_text(cli(new_study(folder, overrides), "run"))
    return folder


@pytest.fixture
def study_copy(study, tmp_path):
    """The same study, moved, without its MLflow store."""
    return shutil.copytree(study, tmp_path / "copy", ignore=shutil.ignore_patterns("mlflow.db*", "mlruns"))


@pytest.fixture
def browser():
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(
            executable_path=program, args=["--disable-background-networking", loopback_only]
        )
