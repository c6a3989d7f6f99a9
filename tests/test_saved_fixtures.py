"""Policies that earlier releases saved. Every later release must load them and score them the same.

Never rewrite these folders. When the format changes, add new ones beside them.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import marl_pipeline

FOLDERS = sorted(Path(__file__).with_name("saved_policies").iterdir())


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_it_acts_and_scores_as_it_did(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expected = json.loads((folder / "expected.json").read_text())
    policy = marl_pipeline.load_policy(folder)
    actions = policy.act(expected["observations"], np.ones((len(expected["actions"]), policy.settings.spaces.actions)))
    np.testing.assert_allclose(actions, expected["actions"], atol=1e-4)
    rows = marl_pipeline.evaluate(folder, {"test.episodes": len(expected["returns"])})
    np.testing.assert_allclose(rows["return"], expected["returns"], atol=0.01)
