"""What plug-ins keep from one decision to the next."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

AGENT, SCENE = "agent", "scene"


class PlugInState:
    def __init__(self, slots: int, agents: int) -> None:
        self._leading = {AGENT: (slots, agents), SCENE: (slots,)}
        self.arrays: dict[str, np.ndarray] = {}  # by kind, plug-in and name

    def of(self, owner: str) -> Callable[[str, str, tuple[int, ...]], np.ndarray]:
        return partial(self._get, owner)

    def _get(self, owner: str, kind: str, name: str, shape: tuple[int, ...]) -> np.ndarray:
        key, whole = f"{kind}/{owner}/{name}", (*self._leading[kind], *shape)
        if key not in self.arrays:
            self.arrays[key] = np.zeros(whole)
        if self.arrays[key].shape != whole:
            raise ValueError(f"The state {name} has the shape {self.arrays[key].shape}, and cannot become {whole}.")
        return self.arrays[key]

    def reset(self, slots: np.ndarray) -> None:
        for array in self.arrays.values():
            array[slots] = 0

    def clear_seats(self, empty: np.ndarray) -> None:
        for key, array in self.arrays.items():
            if key.startswith(AGENT):
                array[empty] = 0

    @contextmanager
    def only_for(self, slots: np.ndarray) -> Iterator[None]:
        """A plug-in is given the whole batch when a few scenes start. For the others, no decision has passed."""
        others = np.setdiff1d(np.arange(self._leading[SCENE][0]), slots)
        before = {key: array[others] for key, array in self.arrays.items()}
        yield
        for key, array in self.arrays.items():
            array[others] = before.get(key, 0)
