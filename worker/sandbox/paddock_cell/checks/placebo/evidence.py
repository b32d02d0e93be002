"""Decide from a score's values on surrogates whether it profits from noise, as soon as that is sure.

Sizes here are in standard deviations of the score over the surrogates, since its unit is not known.
"""

import math
from dataclasses import dataclass

import numpy as np

LEAK, CLEAN = "leak", "clean"
_SURE_OF_LEAK, _SURE_OF_CLEAN = 2.8, 2.5  # in standard errors, at each look
_LEAST_SHARPE = 0.25  # the profit that the check sets out to find
_IGNORED = 0.4  # A profit below this share of it is put down to the quirks of a ratio or of bar data.

# For each kind of surrogate, its draws: the scores of a mirrored pair, or of one surrogate.
Draws = dict[str, list[list[float]]]


def sought_profit(years: float) -> float:
    """Over so many years, the Sharpe ratio of noise has a standard deviation of 1 / sqrt(years)."""
    return min(max(_LEAST_SHARPE * math.sqrt(years), 0.45), 0.7)


def _student(normal: float, freedom: int) -> float:
    """Give the quantile of Student's t that matches a normal one, by the Cornish-Fisher expansion."""
    first, second = (normal**3 + normal) / 4, (5 * normal**5 + 16 * normal**3 + 3 * normal) / 96
    return normal + first / freedom + second / freedom**2


@dataclass
class Finding:
    verdict: str | None  # None: not yet sure
    open_kinds: list[str]  # those on which a profit is not yet shown


def weigh(draws: Draws, sought: float) -> Finding:
    """It leaks if it profits on every kind of surrogate, and is clean if it surely does not on one."""
    everything = np.array([score for of_kind in draws.values() for draw in of_kind for score in draw])
    # A few huge profits, as compounding gives, would swamp the standard error. Capping only lowers the mean.
    cap = 4 * np.median(abs(everything)) or np.inf
    unit = abs(np.minimum(everything, cap)).max() or 1.0
    capped = {kind: [np.minimum(draw, cap) / unit for draw in of_kind] for kind, of_kind in draws.items()}
    means = {kind: np.array([draw.mean() for draw in of_kind]) for kind, of_kind in capped.items()}
    if min(map(len, means.values())) < 3:
        return Finding(None, list(draws))
    centred = [draw - means[kind].mean() for kind, of_kind in capped.items() for draw in of_kind]
    spread = math.sqrt(np.mean(np.concatenate(centred) ** 2))
    freedom = len(centred) - len(draws)
    deviation = math.sqrt(sum(draw.mean() ** 2 for draw in centred) / freedom)
    open_kinds, is_clean = [], False
    for kind, of_kind in means.items():
        # A kind that was not drawn in pairs varies more than the pooled deviation says.
        mean, error = of_kind.mean(), max(deviation, of_kind.std(ddof=1)) / math.sqrt(len(of_kind))
        if mean <= max(_student(_SURE_OF_LEAK, freedom) * error, _IGNORED * sought * spread):
            open_kinds.append(kind)
            is_clean |= bool(mean + _student(_SURE_OF_CLEAN, freedom) * error <= sought * spread)
    return Finding(LEAK if not open_kinds else CLEAN if is_clean else None, open_kinds)


def mirroring_helps(draws: Draws) -> bool:
    """A strategy that is as often short as long scores the same on both of a pair, which wastes a rerun."""
    pairs = np.array([draw for of_kind in draws.values() for draw in of_kind if len(draw) == 2])
    return len(pairs) < 3 or not np.corrcoef(pairs.T)[0, 1] > 0.4
