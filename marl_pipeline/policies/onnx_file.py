"""A policy's network as one ONNX file, which gives the actions of `Policy.act`."""

import copy
import logging
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from marl_pipeline.core.actions import check_agents_are_told_apart, forms_of, have_one_shape, in_form
from marl_pipeline.core.errors import PipelineError
from marl_pipeline.core.files import replacing
from marl_pipeline.core.interfaces import Spaces
from marl_pipeline.policies.policy import Policy

OPSET = 18
GUARD = "each row needs finite numbers and a legal action"  # the name of the node that fails otherwise


class _Acting(nn.Module):
    def __init__(self, policy: Policy, spaces: Spaces, sampled: bool) -> None:
        super().__init__()
        self.policy, self._spaces, self._sampled = policy, spaces, sampled
        ends = np.outer([-1, 1], np.ones(spaces.actions))
        # For each agent's form: the lowest and the highest action, or the action of each choice.
        tables = [
            in_form(ends if spaces.bounds else np.arange(spaces.actions), one, spaces) for one in forms_of(spaces)
        ]
        self._tables, self._fine = torch.from_numpy(np.stack(tables)), torch.zeros(1, dtype=torch.int64)

    def forward(self, observations: Tensor, legal: Tensor, memory: Tensor | None = None) -> tuple[Tensor, ...]:
        features = observations if memory is None else torch.cat([observations, memory], -1)
        bad = ~features.isfinite().all(-1)
        if self.policy.settings.needs_mask:
            bad = bad | ~legal.any(-1)
        # ONNX cannot raise, but an index past a table's end does. A runtime that lets it pass still keeps to the mask.
        agents = self._fine.index_select(0, bad.long())
        features = torch.where(features.isfinite(), features, 0.0)
        if len(self._tables) > 1:
            agents = agents + observations[:, -len(self._tables) :].argmax(-1)
        distribution = self.policy.distribution(self.policy(features, legal))
        actions = self._in_own_form(distribution.draw() if self._sampled else distribution.mode(), agents)
        return (actions,) if memory is None else (actions, self.policy.remembered(features))

    def _in_own_form(self, actions: Tensor, agents: Tensor) -> Tensor:
        if not self._spaces.bounds:
            return self._tables[agents, actions]
        low, high = self._tables[agents].unbind(1)
        return ((high + low) / 2 + actions.reshape(low.shape) * (high - low) / 2).maximum(low).minimum(high)


def check_fits_onnx(spaces: Spaces) -> None:
    if not have_one_shape(forms_of(spaces)):
        raise PipelineError("This task's agents take actions of different shapes, which one ONNX output cannot hold.")
    try:
        check_agents_are_told_apart(spaces)
    except ValueError as error:
        raise PipelineError(str(error)) from None


def write_onnx(policy: Policy, spaces: Spaces, sampled: bool, path: Path, metadata: dict[str, str]) -> None:
    """`spaces` are those of the task, which say what form its actions have."""
    agents = 3  # with fewer, torch would take their number to be fixed
    inputs = {
        "observations": torch.zeros(agents, spaces.observation_size),
        "legal": torch.ones(agents, spaces.actions, dtype=torch.bool),
    } | ({"memory": torch.zeros(agents, policy.memory_features)} if policy.memory_features else {})
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it warns of each vision operator that it will not need
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Acting(copy.deepcopy(policy).cpu(), spaces, sampled).eval(),
            tuple(inputs.values()),
            input_names=[*inputs],
            output_names=["actions", "next_memory"][: len(inputs) - 1],
            dynamic_shapes=[{0: "agents"}] * len(inputs),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with the paths of whoever exported it
    next(node for node in program.model.graph if "index_select" in (node.name or "")).name = GUARD
    program.model.metadata_props.update(metadata)
    with replacing(path) as draft:
        draft.write_bytes(program.model_proto.SerializeToString())
