"""K-FAC against the exact Fisher matrix of a tiny network."""

import torch
from torch import nn

from marl_pipeline.learners.kfac import Kfac

ACTIONS, DAMPING = 3, 0.05


def tiny_network():
    network = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, ACTIONS)).double()
    generator = torch.Generator().manual_seed(0)
    for parameter in network.parameters():
        nn.init.normal_(parameter, std=0.5, generator=generator)
    return network, generator


def as_vector(weight, bias):
    return torch.cat([weight, bias.unsqueeze(1)], 1).flatten()


def exact_block(network, layer, inputs):
    """The expected outer product of the score, summed over all actions, with no factoring and no sampling."""
    block = 0
    for row in inputs:
        for log_prob in network(row).log_softmax(-1):
            score = as_vector(*torch.autograd.grad(log_prob, [layer.weight, layer.bias], retain_graph=True))
            block = block + log_prob.exp().detach() * torch.outer(score, score) / len(inputs)
    return block


def natural_gradients(inputs, repeats):
    """Per layer: a plain gradient, K-FAC's natural gradient, and the exact one."""
    network, generator = tiny_network()
    kfac = Kfac([network], DAMPING, decay=0.9, inverse_every=1)
    real = inputs.repeat(repeats, 1)
    padded = torch.stack([real, torch.full_like(real, 7.0)], 1)  # the second agent slot is empty
    with kfac.tracing() as trace:
        log_probs = network(padded).log_softmax(-1)
    actions = torch.multinomial(log_probs.exp().flatten(0, 1), 1, generator=generator).view(-1, 2, 1)
    kfac.update_factors(
        trace, log_probs.gather(-1, actions).squeeze(-1), torch.tensor([True, False]).expand(len(real), 2)
    )

    (-network(inputs).log_softmax(-1)[:, 0].mean()).backward()
    plain = [as_vector(layer.weight.grad, layer.bias.grad) for layer in kfac.layers]
    kfac.precondition()
    for layer, gradient in zip(kfac.layers, plain, strict=True):
        damped = exact_block(network, layer, inputs) + DAMPING * torch.eye(len(gradient))
        yield gradient, as_vector(layer.weight.grad, layer.bias.grad), torch.linalg.solve(damped, gradient)


def test_it_is_exact_where_the_factoring_is():
    # With a single input the blocks are Kronecker products, so only the sampling of actions is left.
    for _, natural, exact in natural_gradients(torch.tensor([[0.7, -1.2]], dtype=torch.float64), repeats=200_000):
        assert (natural - exact).norm() < 0.01 * exact.norm()


def test_it_is_close_to_the_exact_natural_gradient_on_varied_inputs():
    inputs = torch.randn(40, 2, generator=torch.Generator().manual_seed(1), dtype=torch.float64)
    for plain, natural, exact in natural_gradients(inputs, repeats=2000):
        assert (natural - exact).norm() < 0.25 * exact.norm()
        assert (plain - exact).norm() > 0.5 * exact.norm()
