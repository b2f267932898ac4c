"""Keeps part of the budget for observed frames, whatever the policy."""

import math

from keepsake_ros.policies.pool import Policy, Pool, Selection


def select_with_share(policy: Policy, pool: Pool, observed_share: float) -> Selection:
    if not any(pool.generations):
        return policy.select(pool)
    observed = [row for row, generation in enumerate(pool.generations) if not generation]
    pinned_generated = len(set(pool.pinned).difference(observed))
    reserve = min(math.ceil(round(observed_share * pool.budget, 9)), pool.budget - pinned_generated)
    if len(observed) > reserve:
        free = policy.select(pool)
        if len(set(free.rows).intersection(observed)) >= reserve:
            return free
        # The policy itself chooses which of them the reserve holds.
        among = pool.among(observed, reserve, free.state)
        observed = [observed[row] for row in policy.select(among).rows]
    return policy.select(pool._replace(pinned=sorted({*pool.pinned, *observed})))
