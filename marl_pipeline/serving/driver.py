"""A model's driver: the policy, with the parts of its task that need only its sensors. It keeps no state."""

from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager, nullcontext
from pathlib import Path
from pkgutil import resolve_name
from threading import RLock
from typing import Any

import numpy as np

from marl_pipeline.core import plugins
from marl_pipeline.core.actions import to_environment
from marl_pipeline.core.files import files_in
from marl_pipeline.core.interfaces import Onboard
from marl_pipeline.core.overrides import as_plain
from marl_pipeline.evaluation.cast_batch import divide
from marl_pipeline.policies.card import read_card
from marl_pipeline.policies.groups import GroupPolicy
from marl_pipeline.policies.policy import Policy
from marl_pipeline.policies.rows import checked_rows, finite_array
from marl_pipeline.policies.saved import load_policy
from marl_pipeline.policies.scoring import scoring_of
from marl_pipeline.serving.carried import relocated
from marl_pipeline.serving.inputs import example_inputs
from marl_pipeline.tasks.extras import Supervision
from marl_pipeline.tasks.settings import TaskSettings, task_from

_IN_A_MODEL = RLock()  # a process has one current folder


class Driver:
    """Stored models call this, so every later release must take these arguments."""

    def __init__(self, policy: str, plug_ins: str, has_onboard: bool) -> None:
        folder, self._plug_ins = Path(policy).absolute(), Path(plug_ins).absolute()
        saved = plugins.as_section(relocated(read_card(folder).policy.encoder, self._plug_ins))
        self._has_data = any(file.suffix != ".py" for file in files_in(self._plug_ins))
        with self._at_home():
            self.policy = load_policy(folder, saved)
        self.policy.scoring = scoring_of(folder)
        self._onboard: Onboard | None = Supervision.of(self._task()).onboard() if has_onboard else None
        self._example = example_inputs(self.policy.settings, self._onboard)

    def env(self, split: str = "train", **changes: Any) -> Any:
        """The task in which the model gets the scores that it states. It has no supervisor but the model's own."""
        task = Supervision.of(self._task()).switched_off()
        with self._at_home():
            env = resolve_name(task.parallel_env)(task.changed(as_plain(changes)), split)
            divide(env, self.policy, relocated(self.policy.scoring.frozen, self._plug_ins))
        if self._has_data:
            env.reset, env.step = self._at_home()(env.reset), self._at_home()(env.step)
        return env

    def predict(self, inputs: Mapping[str, Any]) -> Any:
        """The actions and, if it takes `memory`, the next one beside them."""
        with self._at_home() if self._has_data else nullcontext():
            return self._predict(inputs)

    @contextmanager
    def _at_home(self) -> Iterator[None]:
        """Plug-ins import and read from there, as they did from the study's folder."""
        with _IN_A_MODEL, chdir(self._plug_ins):
            yield

    def _predict(self, inputs: Mapping[str, Any]) -> Any:
        policy = self.policy
        actions, memory = (
            policy.in_groups(self._act, inputs) if isinstance(policy, GroupPolicy) else self._act(policy, inputs)
        )
        if "memory" not in self._example:
            return actions
        return {"actions": actions, "memory": memory.astype(self._example["memory"].dtype)}

    def _act(self, policy: Policy, inputs: Mapping[str, Any]) -> tuple[Any, np.ndarray]:
        settings = policy.settings
        features, legal, kept = checked_rows(settings, inputs["observations"], inputs.get("legal"), None)
        memory = kept.astype(np.float64)
        if "memory" in self._example:
            size = settings.memory_features + (self._onboard.memory_features if self._onboard else 0)
            memory = finite_array("memory", inputs["memory"], (len(features), size))
        own, tracks = np.split(memory, [settings.memory_features], axis=1)
        guard = self._onboard.sense(inputs, features, tracks) if self._onboard else None
        actions, own[:] = policy.choose(features, legal, own.astype(np.float32))
        if guard:
            guard(legal, actions)
        return to_environment(actions, features, settings.spaces), memory

    def _task(self) -> TaskSettings:
        with self._at_home():
            return task_from(relocated(self.policy.scoring.settings, self._plug_ins))
