"""Keeps part of the budget for observed frames, whatever the policy."""

import math
from dataclasses import replace

import numpy as np

from keepsake_ros.bank.paged import Rows
from keepsake_ros.errors import InputError
from keepsake_ros.policies.pool import Policy, Pool, Selection

# So that a share of 0.1 of 30 slots is 3, although the product is 3.0000000000000004.
_DECIMALS = 9


def select_with_share(policy: Policy, pool: Pool, observed_share: float) -> Selection:
    """The policy's selection, with ascending rows, in which observed frames have their share."""
    if not pool.generations.any():
        return _checked_selection(policy, pool)
    is_observed = pool.generations == 0
    observed = np.flatnonzero(is_observed)
    pinned_generated = int((~is_observed[list(pool.pinned)]).sum())
    share = math.ceil(round(observed_share * pool.budget, _DECIMALS))
    reserve = min(share, pool.budget - pinned_generated)
    if len(observed) > reserve:
        free = _checked_selection(policy, pool)
        if is_observed[free.rows].sum() >= reserve:
            return free
        # The policy itself chooses which of them the reserve holds.
        among_observed = pool.among(observed, reserve, free.state)
        observed = observed[_checked_selection(policy, among_observed).rows]
    pinned = np.union1d(np.array(pool.pinned, np.intp), observed).tolist()
    return _checked_selection(policy, replace(pool, pinned=pinned))


def _checked_selection(policy: Policy, pool: Pool) -> Selection:
    """A user's policy may break the rules, which must not reach the bank."""
    selection = policy.select(pool)

    def require(holds: object, duty: str) -> None:
        if not holds:
            raise InputError(f"the policy {type(policy).__name__} should {duty}")

    require(isinstance(selection, Selection), "return a Selection")
    given = np.asarray(selection.rows)
    require(given.ndim == 1 and given.size and given.dtype.kind in "iu", "keep a list of rows")
    # Sorting a large bank's rows takes time, and they mostly come sorted.
    order = slice(None) if _ascend(given) else given.argsort()
    rows = given[order].astype(np.intp, copy=False)
    require(_ascend(rows), "keep each row only once")
    require(rows[0] >= 0 and rows[-1] < len(pool.ids), f"keep rows from 0 to {len(pool.ids) - 1}")
    fits = len(rows) <= pool.budget or not policy.is_bounded
    require(fits, f"keep at most {pool.budget} rows, not {len(rows)}")
    is_kept = np.zeros(len(pool.ids), bool)
    is_kept[rows] = True
    require(is_kept[list(pool.pinned)].all(), "keep every row of pool.pinned")
    trust = np.asarray(selection.trust, np.float64)
    usable = trust.shape in ((), rows.shape) and ((trust > 0) & (trust < np.inf)).all()
    require(usable, "give a trust above 0, for all rows or for each")
    return selection._replace(rows=rows, trust=trust[order] if trust.ndim else float(trust))


def _ascend(rows: Rows) -> bool:
    return bool((rows[1:] > rows[:-1]).all())
