import json

import numpy as np
import pytest
import torch
from support import condition, plan

from marl_pipeline import load_policy
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.interfaces import Spaces
from marl_pipeline.evaluation.rollout import evaluate
from marl_pipeline.policies.heads import Categorical
from marl_pipeline.policies.normalizer import Normalizer
from marl_pipeline.policies.policy import ILLEGAL
from marl_pipeline.policies.saved import save_policy
from marl_pipeline.training.trainer import Trainer


def trained(encoder="flat"):
    trainer = Trainer(plan(learner__encoder=encoder, learner__parallel_scenes=16))
    for _ in range(5):
        trainer.iterate()
    return trainer.learner.policy


@pytest.fixture(scope="module")
def policy():
    return trained()


@pytest.fixture
def folder(policy, tmp_path):
    save_policy(policy, tmp_path / "policy", {})
    return tmp_path / "policy"


def test_a_saved_policy_scores_the_same_and_evaluation_leaves_it_frozen(policy, folder):
    loaded = load_policy(folder)
    before = {name: value.clone() for name, value in loaded.state_dict().items()}
    assert loaded.normalizer.count > 0
    assert evaluate(loaded, condition(actions="sampled")).equals(evaluate(policy, condition(actions="sampled")))
    assert all(torch.equal(value, before[name]) for name, value in loaded.state_dict().items())


def test_sampled_actions_differ_from_greedy_ones(policy):
    greedy, sampled = (evaluate(policy, condition(actions=actions)) for actions in ("greedy", "sampled"))
    assert (greedy["return"] != sampled["return"]).all()


def test_act_takes_numpy_rows_and_obeys_each_mask(folder):
    observations = np.random.default_rng(0).normal(size=(5, 25))
    assert load_policy(str(folder)).act(observations, np.eye(5)).tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("observations", "legal", "message"),
    [
        (np.zeros((2, 24)), None, r"shape \(agents, 25\)"),
        (np.zeros(25), None, r"shape \(agents, 25\)"),
        (np.zeros((2, 25)), np.ones((1, 5)), r"shape \(2, 5\)"),
        (np.zeros((1, 25)), np.zeros((1, 5)), "at least one legal"),
        (np.full((1, 25), np.nan), None, "NaN"),
        (np.zeros((1, 25)), None, "trained with an action mask"),
    ],
)
def test_act_refuses_bad_input(policy, observations, legal, message):
    with pytest.raises(ValueError, match=message):
        policy.act(observations, legal)


def replace_in_card(folder, old, new):
    (folder / "policy.json").write_text((folder / "policy.json").read_text().replace(old, new))


def edit_card(folder, **changes):
    card = folder / "policy.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | changes))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: folder.rename(folder.with_name("gone")), "no saved policy"),
        (lambda folder: (folder / "weights.safetensors").unlink(), "has no weights"),
        (lambda folder: (folder / "weights.safetensors").write_bytes(b"cut short"), "checksum"),
        (lambda folder: (folder / "policy.json").write_text("{"), "damaged"),
        (lambda folder: edit_card(folder, format_version=4), "format version 4"),
        (lambda folder: edit_card(folder, policy={}), "damaged"),
        (lambda folder: replace_in_card(folder, '"masking": true', '"masking": false'), "policy_digest"),
    ],
)
def test_a_missing_or_damaged_policy_is_an_error(folder, damage, message):
    damage(folder)
    with pytest.raises(PipelineError, match=message):
        load_policy(folder)


def test_sampling_follows_the_probabilities_and_never_takes_an_illegal_action():
    noise = torch.cat(
        [torch.linspace(0, 1, 1001, dtype=torch.float64)[:-1], torch.tensor([1 - 2**-53], dtype=torch.float64)]
    )
    logits = torch.tensor([ILLEGAL, 0.0, ILLEGAL, np.log(3), ILLEGAL], dtype=torch.float32).expand(len(noise), 5)
    counts = Categorical(logits).sample(noise).bincount(minlength=5)
    assert counts[[0, 2, 4]].sum() == 0
    assert counts[[1, 3]].tolist() == pytest.approx([250, 751], abs=1)


def test_the_normaliser_learns_the_mean_and_spread_over_batches():
    data, normalizer = (
        torch.randn(1000, 3, generator=torch.Generator().manual_seed(0)) * 4 + 7,
        Normalizer(Spaces(3, 2)),
    )
    for batch in data.split(300):
        normalizer.update(batch)
    torch.testing.assert_close(normalizer(data), (data - data.mean(0)) / data.std(0, correction=0), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("encoder", "blind_to_order"), [("pointnet", True), ("per_vehicle", False), ("flat", False)])
def test_only_pointnet_is_blind_to_the_order_of_vehicles(encoder, blind_to_order):
    policy, legal = trained(encoder), torch.ones(5, dtype=torch.bool)
    table = torch.rand(5, 5, generator=torch.Generator().manual_seed(0))
    table[:, 0], table[4] = 1, 0
    scores, reordered = (policy(rows.flatten(), legal) for rows in (table, table[[0, 4, 3, 1, 2]]))
    assert torch.allclose(scores, reordered, atol=1e-6) == blind_to_order


def test_pointnet_is_blind_to_absent_rows():
    policy, legal = trained("pointnet"), torch.ones(5, dtype=torch.bool)
    full = torch.rand(5, 5, generator=torch.Generator().manual_seed(0))
    full[:, 0], full[2:] = 1, full[1].clone().index_fill(0, torch.tensor(0), 1)  # one vehicle, four times over
    sparse = full.clone()
    sparse[2:, 0], sparse[2:, 1:] = 0, 0.9  # the same vehicle once, and junk in the absent rows
    torch.testing.assert_close(policy(sparse.flatten(), legal), policy(full.flatten(), legal))
