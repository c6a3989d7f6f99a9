"""K-FAC (Martens and Grosse 2015): a natural gradient from a Kronecker-factored Fisher matrix for each layer."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Trace = dict[nn.Module, tuple[Tensor, Tensor]]  # each layer's input and output


class Kfac:
    """The Fisher block of a layer's [weight, bias] is taken as E[g g'] (x) E[a a'].

    `a` is the layer's input with a 1 appended, and `g` the gradient of a sampled log-likelihood at its output.
    """

    def __init__(self, networks: list[nn.Module], damping: float, decay: float, inverse_every: int) -> None:
        self.layers = [module for network in networks for module in network.modules() if isinstance(module, nn.Linear)]
        self._damping, self._decay, self._inverse_every = damping, decay, inverse_every
        self.updates = 0
        self.factors: list[list[Tensor]] = []  # per layer: E[a a'], E[g g']
        self._eigen: list[list[Tensor]] = []  # per layer: the eigenvectors of both, and the block's eigenvalues

    @contextmanager
    def tracing(self) -> Iterator[Trace]:
        """Record what passes through the layers."""
        trace: Trace = {}

        def record(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
            trace[layer] = inputs[0].detach(), output

        hooks = [layer.register_forward_hook(record) for layer in self.layers]
        try:
            yield trace
        finally:
            for hook in hooks:
                hook.remove()

    def update_factors(self, trace: Trace, log_likelihood: Tensor, present: Tensor) -> None:
        """`log_likelihood` [n, agents] is of targets drawn from the model itself; `present` marks the real samples."""
        outputs = [trace[layer][1] for layer in self.layers]
        gradients = torch.autograd.grad((log_likelihood * present).sum(), outputs, retain_graph=True)
        fresh = []
        for layer, gradient in zip(self.layers, gradients, strict=True):
            inputs = trace[layer][0]
            used = present if inputs.shape[1] == present.shape[1] else present.any(1, keepdim=True)  # a pooled layer
            a = functional.pad(inputs[used].flatten(0, -2), (0, 1), value=1.0)
            g = gradient[used].flatten(0, -2)
            # A layer used several times in one sample, as for each vehicle, adds up their gradients.
            fresh.append([a.T @ a / max(len(a), 1), g.T @ g / present.sum().clamp(min=1)])
        if self.factors:
            for kept, new in zip(self.factors, fresh, strict=True):
                kept[0].lerp_(new[0], 1 - self._decay)
                kept[1].lerp_(new[1], 1 - self._decay)
        else:
            self.factors = fresh
        if self.updates % self._inverse_every == 0:
            self._eigen = [self._decompose(*factors) for factors in self.factors]
        self.updates += 1

    @staticmethod
    def _decompose(inputs: Tensor, gradients: Tensor) -> list[Tensor]:
        (a_values, a_vectors), (g_values, g_vectors) = (torch.linalg.eigh(f.double()) for f in (inputs, gradients))
        values = torch.outer(g_values.clamp(min=0), a_values.clamp(min=0))
        return [tensor.to(inputs.dtype) for tensor in (a_vectors, g_vectors, values)]

    def precondition(self) -> Tensor:
        """Replace each gradient g by (F + damping)^-1 g. Returns their product: the squared natural length."""
        products = []
        for layer, (a_vectors, g_vectors, values) in zip(self.layers, self._eigen, strict=True):
            assert layer.weight.grad is not None
            assert layer.bias.grad is not None
            gradient = torch.cat([layer.weight.grad, layer.bias.grad.unsqueeze(1)], 1)
            natural = g_vectors @ (g_vectors.T @ gradient @ a_vectors / (values + self._damping)) @ a_vectors.T
            layer.weight.grad.copy_(natural[:, :-1])
            layer.bias.grad.copy_(natural[:, -1])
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
