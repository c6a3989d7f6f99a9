"""Testing again as seeds are added, at no greater risk of a false verdict."""

from functools import cache
from itertools import pairwise

import numpy as np
from scipy import optimize, stats

_GRID = 201


@cache
def level_of_each(level: float, looks: tuple[int, ...]) -> float:
    """Pocock's boundary: the one level for every look, at which the chance of an error at any of them is `level`."""
    if len(looks) < 2:
        return level
    return float(optimize.brentq(lambda each: _chance(each, looks) - level, level / len(looks), level, rtol=1e-4))


def _chance(each: float, looks: tuple[int, ...]) -> float:
    """Follows the density of a sum of normal seeds from look to look, and adds up what crosses the boundary."""
    limit, crossed = stats.norm.isf(each / 2), 0.0
    sums, mass = np.zeros(1), np.ones(1)
    for before, now in pairwise((0, *looks)):
        edge, step = limit * now**0.5, (now - before) ** 0.5
        crossed += 2 * mass @ stats.norm.sf((edge - sums) / step)
        cells = np.linspace(-edge, edge, _GRID + 1)
        mass = np.diff(stats.norm.cdf((cells[:, None] - sums) / step), axis=0) @ mass
        sums = (cells[1:] + cells[:-1]) / 2
    return float(crossed)
