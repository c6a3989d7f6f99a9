"""K-FAC (Martens and Grosse 2015): a natural gradient from a Kronecker-factored Fisher matrix for each layer."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Trace = dict[nn.Module, list[tuple[Tensor, Tensor]]]  # each layer's input and output, for each time that it ran


class Kfac:
    """The Fisher block of a layer's [weight, bias] is taken as E[g g'] (x) E[a a'].

    `a` is the layer's input with a 1 appended, and `g` the gradient of a sampled log-likelihood at its output.
    Only linear layers that are called as modules have a block. Others, as inside attention, keep their plain gradient.
    """

    def __init__(
        self, networks: list[nn.Module], damping: float, decay: float, inverse_every: int, copies: bool = False
    ) -> None:
        """`copies` guards the traced outputs against layers that work in place."""
        self._copies = copies
        self.layers = [module for network in networks for module in network.modules() if isinstance(module, nn.Linear)]
        self._damping, self._decay, self._inverse_every = damping, decay, inverse_every
        self.updates = 0
        self.factors: list[list[Tensor]] = []  # per layer: E[a a'], E[g g']
        self._eigen: list[list[Tensor]] = []  # per layer: the eigenvectors of both, and the block's eigenvalues

    @contextmanager
    def tracing(self) -> Iterator[Trace]:
        """Record what passes through the layers."""
        trace: Trace = {}

        def record(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor | None:
            if output.requires_grad and layer.weight.requires_grad:
                trace.setdefault(layer, []).append((inputs[0].detach(), output))
            return output.clone() if self._copies else None

        hooks = [layer.register_forward_hook(record) for layer in self.layers]
        try:
            yield trace
        finally:
            for hook in hooks:
                hook.remove()

    def update_factors(self, trace: Trace, log_likelihood: Tensor, present: Tensor) -> None:
        """`log_likelihood` [n, agents] is of targets drawn from the model itself; `present` marks the real samples."""
        outputs = [output for layer in self.layers for _, output in trace.get(layer, ())]
        total = (log_likelihood * present).sum()
        gradients = iter(torch.autograd.grad(total, outputs, retain_graph=True, materialize_grads=True))
        self.factors = self.factors or [[] for _ in self.layers]
        for layer, kept in zip(self.layers, self.factors, strict=True):
            if calls := [_real_rows(inputs, next(gradients), present) for inputs, _ in trace.get(layer, ())]:
                a, g = map(torch.cat, zip(*calls, strict=True))
                a = a if layer.bias is None else functional.pad(a, (0, 1), value=1.0)
                # A layer used several times in one sample, as for each vehicle, adds up their gradients.
                fresh = [a.T @ a / max(len(a), 1), g.T @ g / present.sum().clamp(min=1)]
                kept[:] = [old.lerp_(new, 1 - self._decay) for old, new in zip(kept, fresh, strict=False)] or fresh
        if self.updates % self._inverse_every == 0:
            self._eigen = [self._decompose(*factors) if factors else [] for factors in self.factors]
        self.updates += 1

    @staticmethod
    def _decompose(inputs: Tensor, gradients: Tensor) -> list[Tensor]:
        (a_values, a_vectors), (g_values, g_vectors) = (torch.linalg.eigh(f.double()) for f in (inputs, gradients))
        values = torch.outer(g_values.clamp(min=0), a_values.clamp(min=0))
        return [tensor.to(inputs.dtype) for tensor in (a_vectors, g_vectors, values)]

    def precondition(self) -> Tensor:
        """Replace each gradient g by (F + damping)^-1 g. Returns their product: the squared natural length."""
        products = []
        for layer, eigen in zip(self.layers, self._eigen, strict=True):
            if not eigen or layer.weight.grad is None:
                continue
            (a_vectors, g_vectors, values), bias = eigen, None if layer.bias is None else layer.bias.grad
            gradient = functional.pad(layer.weight.grad, (0, len(a_vectors) - layer.in_features))
            if bias is not None:
                gradient[:, -1] = bias
            natural = g_vectors @ (g_vectors.T @ gradient @ a_vectors / (values + self._damping)) @ a_vectors.T
            layer.weight.grad.copy_(natural[:, : layer.in_features])
            if bias is not None:
                bias.copy_(natural[:, -1])
            products.append((natural * gradient).sum())
        return torch.stack(products).sum()

    def state_dict(self) -> dict[str, Any]:
        return {"updates": self.updates, "factors": self.factors, "eigen": self._eigen}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        device = self.layers[0].weight.device
        self.updates = state["updates"]
        self.factors, self._eigen = (
            [[t.to(device) for t in row] for row in state[key]] for key in ("factors", "eigen")
        )


def _real_rows(inputs: Tensor, gradient: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
    """A layer's inputs and gradients as rows, without those of the empty slots."""
    if inputs.dim() > 2 and inputs.shape[:2] == present.shape:
        used = present
    elif inputs.dim() > 2 and inputs.shape[:2] == (len(present), 1):  # a layer over the pooled agents
        used = present.any(1, keepdim=True)
    else:  # a plug-in has reshaped the batch, but nothing flows back to an empty slot
        used = gradient.any(-1)
    return inputs[used].flatten(0, -2), gradient[used].flatten(0, -2)
