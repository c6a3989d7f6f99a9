"""Small Gymnasium and PettingZoo environments with the awkward features that real ones have."""

import time
from pathlib import Path
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Echo(gymnasium.Env):
    """Tells in `info` what it was given. It never ends."""

    def __init__(self, sees=None, does=None, mask=None):
        self.observation_space = eval(sees or "spaces.Discrete(3)")
        self.action_space, self.mask = eval(does or "spaces.Discrete(3, start=5)"), mask

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.first_seed = seed
        return self.observation_space.sample(), self._info(0)

    def step(self, action):
        assert self.action_space.contains(action), action
        return self.observation_space.sample(), 1.0, False, False, self._info(np.sum(action))

    def _info(self, given):
        return {"given": given, "seed": self.first_seed} | ({"action_mask": np.array(self.mask)} if self.mask else {})


class Relay(ParallelEnv):
    """`early` leaves after one step, `late` joins after two, and `stayer` runs into the time limit at four.

    Their spaces differ. Each step pays 1 for an agent's last legal action, and an illegal one is an error.
    """

    possible_agents = ("early", "stayer", "late")
    metadata = {"name": "relay"}  # noqa: RUF012

    def observation_space(self, agent):
        seen = spaces.Box(0, 9, (1 + (agent == "late"),))
        return spaces.Dict({"observation": seen, "action_mask": spaces.MultiBinary(int(self.action_space(agent).n))})

    def action_space(self, agent):
        return spaces.Discrete(4 if agent == "stayer" else 3)

    def reset(self, seed=None, options=None):
        self.agents, self.time = ["early", "stayer"], 0
        return self._observe(self.agents), {agent: {} for agent in self.agents}

    def _observe(self, agents):
        return {
            agent: {
                "observation": np.full(1 + (agent == "late"), self.time, np.float32),
                "action_mask": np.array([1] * (self.action_space(agent).n - 1) + [0], np.int8),
            }
            for agent in agents
        }

    def step(self, actions):
        assert set(actions) == set(self.agents)
        assert all(action < self.action_space(agent).n - 1 for agent, action in actions.items())
        self.time += 1
        told = self.agents + ["late"] * (self.time == 2)
        rewards = {agent: float(actions.get(agent) == self.action_space(agent).n - 2) for agent in told}
        terminations, truncations = {agent: agent == "early" for agent in told}, dict.fromkeys(told, self.time == 4)
        self.agents = [agent for agent in told if not (terminations[agent] or truncations[agent])]
        return self._observe(told), rewards, terminations, truncations, {agent: {} for agent in told}


class OneStep(ParallelEnv):
    metadata = {"name": "one_step"}  # noqa: RUF012

    def reset(self, seed=None, options=None):
        self.agents, random = list(self.possible_agents), np.random.default_rng(seed)
        self.seen = {agent: self.cue(agent, random) for agent in self.agents}
        return self.seen, {}

    def step(self, actions):
        assert all(self.action_space(agent).contains(action) for agent, action in actions.items()), actions
        self.agents = []
        return self.seen, self.pay(actions), dict.fromkeys(actions, True), {}, {}


class Crew(OneStep):
    """The pilot should steer to 2 plus its cue, and each gunner should pick its own cue."""

    possible_agents = ("pilot", "gunner_0", "gunner_1")

    def observation_space(self, agent):
        return spaces.Box(-1, 1, (1,)) if agent == "pilot" else spaces.Discrete(3)

    def action_space(self, agent):
        return spaces.Box(0, 4, (1,)) if agent == "pilot" else spaces.Discrete(3)

    def cue(self, agent, random):
        return np.float32([random.uniform(-1, 1)]) if agent == "pilot" else random.integers(3)

    def pay(self, actions):
        hits = {agent: float(actions[agent] == self.seen[agent]) for agent in self.possible_agents[1:]}
        return hits | {"pilot": -float((actions["pilot"] - 2 - self.seen["pilot"])[0] ** 2)}


class Duel(OneStep):
    """The keeper pays the striker 3 if that plays 1, and gets 2 back if it plays 1 itself."""

    possible_agents = ("striker", "keeper")

    def observation_space(self, agent):
        return spaces.Discrete(1)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def cue(self, agent, random):
        return 0

    def pay(self, actions):
        won = 3 * actions["striker"] - 2 * actions["keeper"]
        return {"striker": won, "keeper": -won}


class Spot(gymnasium.Env):
    """One step, which pays for naming the half of a dark picture that has a bright spot."""

    observation_space, action_space = spaces.Box(0, 255, (24, 24, 3), np.uint8), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.half, self.picture = self.np_random.integers(2), np.zeros((24, 24, 3), np.uint8)
        row, column = self.np_random.integers(20), 12 * self.half + self.np_random.integers(8)
        self.picture[row : row + 4, column : column + 4] = 255
        return self.picture, {}

    def step(self, action):
        return self.picture, float(action == self.half), True, False, {}


class Aim(gymnasium.Env):
    """One step, whose best action is 10 + the cue and 3 - the cue."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Box(np.float32([8, 0]), np.float32([12, 5]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.cue, {}

    def step(self, action):
        return self.cue, -float(np.square(action - [10 + self.cue[0], 3 - self.cue[0]]).sum()), True, False, {}


class Faulty(gymnasium.Env):
    """Five steps that pay 1 each. Its `fault` comes at step 3 of the scene whose seed is `at`, or of all."""

    observation_space = spaces.Box(0, 1, (1,))

    def __init__(self, fault=None, at=None, bound=1, dtype="float32", length=5, pay=1.0):
        self.fault, self.at, self.length, self.pay = fault, at, length, pay
        self.action_space = spaces.Box(-bound, bound, (1,), dtype)

    def reset(self, *, seed=None, options=None):
        self.steps, self.seed = 0, seed
        return np.zeros(1, np.float32), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.steps += 1
        fault = self.fault if self.steps == 3 and self.at in (None, self.seed) else None
        if fault == "raises":
            raise KeyError("wheel")
        reward = {"reward": np.nan, "infinite": np.inf, "pair": np.ones(2)}.get(fault, self.pay)
        info = {fault: True} if fault in ("is_success", "crashed") else {"cost (m)": np.inf if fault == "cost" else 2}
        seen = np.full(1, np.nan if fault == "observation" else 0, np.float32)
        return seen, np.array([reward]) if self.fault == "array" else reward, self.steps == self.length, False, info


class Slow(Echo):
    def step(self, action):
        time.sleep(0.02)
        return super().step(action)


class SlowAndLoose(Slow):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, np.random.random(), *rest  # noqa: NPY002


class Dials(gymnasium.Env):
    """Pays for the action's values, whatever its space, and refuses an action that is not in that space."""

    observation_space = spaces.Box(-1, 1, (3,))
    SPACES: ClassVar = {
        "parts": spaces.MultiDiscrete([3, 2], start=[-1, 4]),
        "offset": spaces.Discrete(3, start=-1),
        "switches": spaces.MultiBinary([2, 2]),
        "grid": spaces.Box(np.array([[0.0, -3], [1, 2]]), np.array([[0.1, 3], [5, 2.5]]), dtype=np.float64),
    }

    def __init__(self, kind="parts", mask_from=None):
        self.action_space, self.mask_from = self.SPACES[kind], mask_from

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._look(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.steps += 1
        info = {"action_mask": [1, 1, 0]} if self.mask_from and self.steps >= self.mask_from else {}
        reward = float(np.ravel(action) @ np.arange(1, np.size(action) + 1))
        return self._look(), reward, False, False, info | {"paid": reward}

    def _look(self):
        return self.np_random.uniform(-1, 1, 3).astype(np.float32)


WORLD = {"time": 0, "is_open": False}  # one for the process, as with libsumo


class OneWorld(gymnasium.Env):
    """Played alone, every episode has 12 steps that pay 1. Only its ending shows the world."""

    observation_space = action_space = spaces.Discrete(2)

    def __init__(self, hangs=False):
        while hangs and WORLD["is_open"]:
            time.sleep(1)
        WORLD["is_open"] = True

    def reset(self, *, seed=None, options=None):
        WORLD["time"] = 0
        return 0, {}

    def step(self, action):
        WORLD["time"] += 1
        return 0, 1.0, False, WORLD["time"] >= 12, {}

    def close(self):
        WORLD["is_open"] = False


class Pair(ParallelEnv):
    """Two agents for `max_cycles` steps. `pay` gives their rewards, and `brief` is truncated after `leaves` steps."""

    possible_agents = ("brief", "long")
    metadata = {"name": "pair"}  # noqa: RUF012

    def __init__(self, max_cycles=4, pay="1, 1", leaves=None):
        self.max_cycles, self.pay, self.leaves = max_cycles, compile(pay, "pay", "eval"), leaves

    def observation_space(self, agent):
        return spaces.Discrete(2)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.time, self.seed = list(self.possible_agents), 0, seed
        return self._observe(self.agents), {agent: {} for agent in self.agents}

    def _observe(self, agents):
        return {agent: self.possible_agents.index(agent) for agent in agents}

    def step(self, actions):
        self.time += 1
        told, known = self.agents, {"a": int(actions.get("brief", 0)), "b": int(actions["long"]), "env": self}
        rewards = dict(zip(self.possible_agents, map(float, eval(self.pay, known)), strict=True))
        cut = {agent: self.time == ((agent == "brief" and self.leaves) or self.max_cycles) for agent in told}
        self.agents = [agent for agent in told if not cut[agent]]
        return self._observe(told), rewards, dict.fromkeys(told, False), cut, {agent: {} for agent in told}


class Logging(Faulty):
    """Pays what its `table` says, and writes a file into the folder `into` as each episode ends."""

    def __init__(self, into, **table):
        super().__init__(pay=float(Path(*table.values()).read_text()))
        self.into = Path(into)
        self.into.mkdir(exist_ok=True)
        for extra in self.into.glob("*.in"):
            self.pay += float(extra.read_text())

    def step(self, action):
        if self.steps + 1 == self.length:
            (self.into / f"{time.time_ns()}.csv").write_text("done")
        *rest, info = super().step(action)
        return *rest, info | {"reward/speed": self.pay}
