"""What an agent carries from one decision to the next, and the networks that read it.

It travels as further features after the observation's own, and is all zeros when the agent starts. So a rollout or a
replay holds each step's memory, and any single step can be evaluated alone.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from marl_pipeline.core.interfaces import Observation, Spaces
from marl_pipeline.policies.encoders import Cnn, layer
from marl_pipeline.policies.settings import EncoderSettings, MemoryShape


class Recurrent(nn.Module):
    """A GRU after the encoder. Its output is added to the encoder's, so the present need not pass through it."""

    def __init__(self, encoder: nn.Module, observation_size: int, width: int, units: int) -> None:
        super().__init__()
        self._sizes = [observation_size, units]
        self.current, self.cell, self.output = encoder, nn.GRUCell(width, units), nn.Linear(units, width)

    def forward(self, inputs: Tensor) -> Tensor:
        encoded, hidden = self.step(inputs)
        return encoded + self.output(hidden)

    def step(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The encoded observation and the next hidden state, from the hidden state in `inputs`."""
        observations, hidden = inputs.split(self._sizes, -1)
        encoded = self.current(observations.contiguous())
        stepped = self.cell(encoded.reshape(-1, encoded.shape[-1]), hidden.reshape(-1, hidden.shape[-1]))
        return encoded, stepped.view_as(hidden)

    def unroll(self, inputs: Tensor, first: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Features and the hidden state after each step, for inputs [sequences, steps, agents, ...].

        It starts from `first`, or else from the first step's stored state. Later ones only say who is new.
        """
        observations, stored = inputs.transpose(0, 1).split(self._sizes, -1)
        encoded = self.current(observations.contiguous())
        goes_on = stored.flatten(1, 2).ne(0).any(-1, keepdim=True).to(inputs.dtype)
        states = [(stored[0] if first is None else first).flatten(0, 1)]
        for now, kept in zip(encoded.flatten(1, 2).unbind(), goes_on, strict=True):
            states.append(self.cell(now, states[-1] * kept))
        hidden = torch.stack(states[1:]).view_as(stored)
        return (encoded + self.output(hidden)).transpose(0, 1), hidden.transpose(0, 1)


class EachFrame(nn.Module):
    """One encoder reads each of the stacked observations, which keeps what it is blind to."""

    def __init__(self, encoder: nn.Module, frames: int, width: int) -> None:
        super().__init__()
        self.frames, self.current, self.join = frames, encoder, layer(frames * width, width)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.join(self.current(inputs.unflatten(-1, (self.frames, -1))).flatten(-2))


def build_encoder(encoder: EncoderSettings, memory: MemoryShape | None, spaces: Spaces, width: int) -> nn.Module:
    """From what the normaliser gives to features [..., width]."""
    if memory is None:
        return encoder.build(spaces, width)
    if memory.name == "gru":
        return Recurrent(encoder.build(spaces, width), spaces.observation_size, width, memory.size)
    if encoder.name == "cnn":
        return Cnn(spaces, width, memory.size)
    if encoder.name == "flat":
        return encoder.build(replace(spaces, observation_size=memory.size * spaces.observation_size), width)
    return EachFrame(encoder.build(spaces, width), memory.size, width)


class Memory:
    """Of every agent in a batch of scenes. For an actor that has none, this does nothing."""

    def __init__(self, actor: Any, slots: int, agents: int, at_once: int | None = None) -> None:
        """The actor is given `at_once` scenes at a time, since rounding depends on their number."""
        self._actor, self._at_once = actor, at_once or slots
        self.values = torch.zeros(slots, agents, getattr(actor, "memory_features", 0))

    def attach(self, observation: Observation) -> Observation:
        if not self.values.numel():
            return observation
        return observation._replace(features=torch.cat([observation.features, self.values], -1))

    def advance(self, attached: Observation) -> None:
        """Take in what the agents have just acted on. A slot that is empty forgets, so its next agent starts afresh."""
        if self.values.numel():
            pieces = zip(*(tensor.split(self._at_once) for tensor in attached), strict=True)
            values = torch.cat([self._actor.next_memory(Observation(*piece)) for piece in pieces])
            self.values = torch.where(attached.alive.unsqueeze(-1), values, 0.0)

    def clear(self, slots: np.ndarray) -> None:
        if self.values.numel():
            self.values[slots] = 0
