"""A ring buffer of single agents' transitions."""

from typing import Any, NamedTuple

import torch
from torch import Tensor


class Transitions(NamedTuple):
    features: Tensor  # [n, observation_size], raw, because the normaliser keeps changing
    actions: Tensor
    rewards: Tensor
    next_features: Tensor
    next_legal: Tensor
    terminated: Tensor


class Replay:
    def __init__(self, capacity: int) -> None:
        self.capacity, self.added = capacity, 0
        self._columns: list[Tensor] = []

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, transitions: Transitions) -> None:
        if not self._columns:
            self._columns = [column.new_zeros(self.capacity, *column.shape[1:]) for column in transitions]
        count = min(len(transitions.actions), self.capacity)
        places = torch.arange(self.added, self.added + count) % self.capacity
        for stored, column in zip(self._columns, transitions, strict=True):
            stored.index_copy_(0, places, column[len(column) - count :])
        self.added += count

    def sample(self, count: int, generator: torch.Generator) -> Transitions:
        picks = torch.randint(len(self), (count,), generator=generator)
        return Transitions(*(column.index_select(0, picks) for column in self._columns))

    def state_dict(self) -> dict[str, Any]:
        return {"added": self.added, "columns": self._columns}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.added, self._columns = state["added"], state["columns"]
