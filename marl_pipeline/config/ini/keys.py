"""What each key of the published code becomes. docs/published-code.md has the same table."""

from collections.abc import Callable
from configparser import ConfigParser
from typing import Any, NamedTuple

from marl_pipeline.config.ini.reader import Entry


class Rule(NamedTuple):
    target: str
    read: Callable[[Entry], Any] = Entry.number
    absent: Any = None  # the published value, for a file without the key; None leaves our default
    differs: str = ""


def _one_of(**meanings: str) -> Callable[[Entry], str]:
    return lambda entry: entry.choice(meanings)


def _reward_scale(entry: Entry) -> float:
    return 1 if entry.number() <= 0 else entry.number()  # the published code then does not scale


def _one_seed(entry: Entry) -> list[float]:
    return [entry.number()]


_ONE_SEED = "one seed sets both the training scenes and the weights"
_DENSITIES = {"1": "easy", "2": "medium", "3": "hard", "easy": "easy", "medium": "medium", "hard": "hard"}
_TRAINING_ONLY = "shapes training only; scores always use the published weights"

# Where two keys have one target, the first wins.
RULES = {
    "traffic_density": Rule("task.density", _one_of(**_DENSITIES), "easy"),
    "n_step": Rule(
        "task.supervisor_horizon",
        absent=5,
        differs="the supervisor predicts with the real dynamics, not with a noisy model",
    ),
    "duration": Rule("task.duration"),
    "simulation_frequency": Rule("task.simulation_frequency"),
    "policy_frequency": Rule("task.policy_frequency"),
    "reward_type": Rule(
        "task.reward.kind", _one_of(regionalR="regional", global_R="global", greedy="local"), "regional"
    ),
    "collision_reward": Rule("task.reward.collision", differs=_TRAINING_ONLY),
    "high_speed_reward": Rule("task.reward.speed", differs=_TRAINING_ONLY),
    "merging_lane_cost": Rule("task.reward.merge", differs=_TRAINING_ONLY),
    "headway_cost": Rule("task.reward.headway", differs=_TRAINING_ONLY),
    "headway_time": Rule("task.reward.headway_time", differs=_TRAINING_ONLY),
    "state_split": Rule("learner.encoder", lambda entry: "state_split" if entry.flag() else "flat"),
    "action_masking": Rule("learner.masking", Entry.flag, differs="each agent has its own mask, not all agents' union"),
    "training_strategy": Rule("learner.critic", _one_of(concurrent="local", centralized="central"), "local"),
    "shared_network": Rule("learner.shared_network", Entry.flag),
    "actor_hidden_size": Rule("learner.width", absent=128),
    "critic_hidden_size": Rule("learner.critic_width"),
    "actor_lr": Rule("learner.learning_rate", differs="each update learns from many scenes at once"),
    "critic_lr": Rule("learner.critic_learning_rate"),
    "reward_gamma": Rule("learner.discount", absent=0.99),
    "reward_scale": Rule("learner.reward_scale", _reward_scale, 20),
    "max_grad_norm": Rule("learner.gradient_clip", absent=5),
    "entropy_reg": Rule("learner.entropy_weight", differs="it is weighed against normalised advantages"),
    "alpha": Rule("learner.rmsprop_alpha"),
    "epsilon": Rule("learner.optimizer_epsilon"),
    "episodes_before_train": Rule("learner.warmup_episodes"),
    "seed": Rule("train.seeds", _one_seed, differs=_ONE_SEED),
    "torch_seed": Rule("train.seeds", _one_seed, [0], _ONE_SEED),
    "max_episodes": Rule("train.episodes"),
    "eval_interval": Rule("train.checkpoint_every", absent=200),
    "eval_episodes": Rule("interval_eval.episodes", differs="the curves use validation scenes, never the test seeds"),
    "test_seeds": Rule(
        "test.seeds", Entry.numbers, list(range(0, 600, 20)), "the same scenes, but only the final test uses them"
    ),
}
SUPERVISOR_SWITCH = "safety_guarantee"


def is_supervised(switch: Entry) -> bool:
    """The published code has True or False here, and forks of it the name of a shield."""
    meanings = {**ConfigParser.BOOLEAN_STATES, "none": False, "priority": True}
    if (word := switch.text.lower()) not in meanings:
        raise switch.error(
            f"there is no shield {switch.text!r} here. Write priority (or True) for the published supervisor, or none "
            "(or False); `task.supervisor: joint` is our own."
        )
    return meanings[word]


_NO_TARGET_NETWORK = "the actor-critics have no target network, and madqn has learner.target_rate"
DROPPED = {
    "roll_out_n_steps": "a rollout here is learner.rollout_steps decisions in each of learner.parallel_scenes scenes",
    "memory_capacity": "it held one rollout; madqn has learner.replay_capacity",
    "batch_size": "it took one rollout; mappo has learner.minibatches, and madqn learner.batch_size",
    "target_update_steps": _NO_TARGET_NETWORK,
    "target_tau": _NO_TARGET_NETWORK,
}

# The published code has no key for these.
FIXED = {
    "learner.preset": ("standard", "nearest to the published code"),
    "task.supervisor": ("priority", "the published design"),
    "evaluation.actions": ("sampled", "as in the published code"),
}
# Where the published code's script for a learner does otherwise than `Rule.absent` says.
ABSENT_BY_LEARNER: dict[str, dict[str, Any]] = {
    "mappo": {"shared_network": False, "reward_type": "global"},
    "maacktr": {"reward_type": "global"},
}
KNOWN = (*RULES, SUPERVISOR_SWITCH, *DROPPED)
