"""`learner.constraints`, on a task whose best answer is known, and what each kind of task charges."""

import copy

import numpy as np
import pytest
import torch
from support import EXAMPLES, KNOWN, condition, plan, refusal

from marl_pipeline.config.experiment import load_experiment
from marl_pipeline.core.seeding import SceneStream
from marl_pipeline.evaluation.rollout import evaluate
from marl_pipeline.tasks.merge.state import FASTER, IDLE
from marl_pipeline.tasks.settings import task_from
from marl_pipeline.training.trainer import Trainer

QUICK = {"parallel_scenes": 32, "rollout_steps": 4, "reward_scale": 1, "width": 16, "learning_rate": 0.01}
OWN = {
    "mappo": {"minibatches": 2, "discount": 0.5},
    "madqn": {"batch_size": 128, "replay_capacity": 2000, "discount": 0},
}


def gambled(limits, name="mappo", tells=True, episodes=8000, **settings):
    """The trained policy's mean row, and the last diagnostics."""
    learner = {"name": name, "constraints": limits} | QUICK | OWN[name] | settings
    trainer = Trainer(plan(task={"name": f"{KNOWN}:Gamble", "tells": tells}, learner=learner, train__episodes=episodes))
    while trainer.episodes < episodes:
        diagnostics = trainer.iterate().diagnostics
    return evaluate(trainer.learner.policy, condition(trainer.plan.task, 512)).mean(numeric_only=True), diagnostics


@pytest.mark.drill
@pytest.mark.parametrize(("name", "limit"), [("mappo", 0.3), ("mappo", 0.7), ("madqn", 0.3)])
def test_it_finds_the_best_policy_within_the_limit_and_its_multiplier(name, limit):
    row, diagnostics = gambled({"taken": limit}, name)
    assert row["taken"] == pytest.approx(limit, abs=0.05)
    assert row["return"] == pytest.approx(row["taken"] * (1 - row["taken"] / 2), abs=0.015)
    assert diagnostics["multiplier_taken"] == pytest.approx(1 - limit, abs=0.12)
    assert diagnostics["constrained_taken"] == pytest.approx(limit, abs=0.05)


@pytest.mark.drill
def test_a_task_that_tells_of_no_contributions_is_charged_as_its_episodes_end():
    row, _ = gambled({"taken": 0.4}, tells=False, episodes=16_000, discount=1, gae_lambda=1)
    assert row["taken"] == pytest.approx(0.4, abs=0.08)
    assert row["return"] > 0.9 * row["taken"] * (1 - row["taken"] / 2)


def test_an_episode_that_ends_alone_in_its_rollout_is_charged_too():
    _, diagnostics = gambled({"taken": 0.1}, tells=False, episodes=40, parallel_scenes=1)
    assert diagnostics["multiplier_taken"] > 0


def test_a_limit_that_holds_anyway_costs_nothing():
    row, diagnostics = gambled({"taken": {"min": 0.1}}, episodes=1500)
    assert (diagnostics["multiplier_taken"], row["taken"] > 0.95) == (0, True)


@pytest.mark.drill
def test_a_limit_that_cannot_be_met_does_not_drown_the_reward():
    row, diagnostics = gambled({"stake": 0.1})
    assert diagnostics["multiplier_stake"] > 1
    assert row["return"] > 0.47


def test_a_resumed_run_has_the_same_multipliers_and_weights():
    learner = {"constraints": {"rms_jerk": 3, "min_ttc": 9}, "parallel_scenes": 16, "width": 8, "minibatches": 1}
    unbroken, resumed = (Trainer(plan(learner=learner, task__duration=2, train__episodes=200)) for _ in range(2))
    for _ in range(5):
        unbroken.iterate()
    resumed.load_state_dict(copy.deepcopy(unbroken.state_dict()))
    for _ in range(3):
        ours, theirs = resumed.iterate().diagnostics, unbroken.iterate().diagnostics
        assert ours == theirs
    assert min(ours["multiplier_rms_jerk"], ours["multiplier_min_ttc"]) > 0


def played(task, names, act, slots=8):
    """Each metric's contributions [steps, scenes, ...], who was alive, and the episodes' columns."""
    with task_from(task).build(slots, SceneStream("validation")) as env:
        env.constrained, steps, alive = tuple(names), [], []
        seen, running = env.reset(np.arange(slots), np.arange(slots)), np.ones(slots, bool)
        while running.any():
            alive.append(seen.alive.numpy() & running[:, None])
            seen, _, _, terminated, truncated = env.step(act(len(steps), seen))
            steps.append({name: np.where(running[:, None], one, np.nan) for name, one in env.contributions().items()})
            running &= ~(terminated | truncated).numpy()
        parts = {name: np.stack([step[name] for step in steps]) for name in names}
        return parts, np.stack(alive), env.outcomes(np.arange(slots))


def test_the_merge_task_charges_each_cav_for_its_own_part():
    own = {"close": {"name": f"{EXAMPLES}/metric.py:Tailgating"}}
    names = "crashed", "rms_jerk", "mean_speed", "max_drac", "close"
    parts, alive, rows = played(
        {"metrics": own}, names, lambda step, seen: torch.full(seen.alive.shape, IDLE if step < 3 else FASTER)
    )
    mine = {name: np.where(alive, part, np.nan) for name, part in parts.items()}
    assert rows["crashed"].all()
    assert set(np.nansum(mine["crashed"], (0, 2))) <= {1, 2}
    assert np.nanmean(mine["mean_speed"], (0, 2)) == pytest.approx(rows["mean_speed"], rel=1e-5)
    assert np.nanmean(mine["close"], (0, 2)) == pytest.approx(rows["close"])
    assert np.nanargmax(np.nanmax(mine["rms_jerk"], (1, 2))) == 3
    assert parts["max_drac"].shape[2] == 1
    first = played({"duration": 0.2}, [], lambda _, seen: torch.full(seen.alive.shape, IDLE))[2]["max_drac"]
    assert first + np.nansum(parts["max_drac"], (0, 2)) == pytest.approx(rows["max_drac"])


@pytest.mark.parametrize("how", ["sum", "max", "min", "last"])
def test_an_outside_tasks_contributions_add_up_to_its_metric(how):
    task = {"name": "highway_env:highway-fast-v0", "max_steps": 4, "metrics": {"speed": how}}
    parts, _, rows = played(task, ["speed"], lambda step, seen: torch.full(seen.alive.shape, 3 + step // 2), slots=1)
    assert np.nansum(parts["speed"], (0, 2)) == pytest.approx(rows["speed"])
    assert len(np.unique(parts["speed"])) > 2


def test_selection_keeps_the_same_limits_unless_it_has_its_own():
    settings = {"learner.constraints": {"rms_jerk": 6, "min_ttc": 2}, "select.limits": {"min_ttc": 3}}
    assert load_experiment(None, settings).variants["default"].recipe.select.limits == {"rms_jerk": 6, "min_ttc": 3}


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"jerk": 2}, "learner.constraints.jerk: .*rms_jerk"),
        ({"crashed": 2}, "is a share, so 2% is 0.02"),
        ({"throughput": 2000}, "learner.constraints.throughput"),
        ({"overrides": 0.1}, "no supervisor is on in training"),
        ({"length": 50}, "has no better end"),
        ({"crashed": {"min": 0.2, "max": 0.1}}, "min is above max"),
    ],
)
def test_bad_limits_are_refused(limits, message):
    refusal({"learner.constraints": limits}, message)
