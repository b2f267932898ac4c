"""Means and paired intervals over the runs of several seeds."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keepsake_ros.measures.intervals import bootstrap

# Each score, as its keys in a run's result, and whether more of it is better.
IS_MORE_BETTER = {
    "revisit_psnr": True,
    "round_trip.psnr": True,
    "round_trip.ssim": True,
    "round_trip.lpips": False,
    "truth.psnr": True,
    "truth.ssim": True,
    "truth.lpips": False,
    "memory_corruption": False,
    "view_mismatch": False,
}


def score_in(scores: Mapping[str, Any], name: str) -> float | None:
    """One policy's score, by a name such as `truth.psnr`. None if it has none."""
    group, _, key = name.rpartition(".")
    value: float | None = scores.get(group, {}).get(key) if group else scores[key]
    return value


def summarise(runs: Sequence[Mapping[str, Any]], policy: str) -> dict[str, Any]:
    """`means` of every policy, `differences` of this one from each other, and `best_baseline`.

    A policy that lacks a score on any seed gets None for it: leaving out its failures would
    flatter it. The best baseline is the best other policy that has a budget.
    """
    policies = list(runs[0]["policies"])
    baselines = [name for name in policies if name != policy]
    means: dict[str, Any] = {name: dict.fromkeys(IS_MORE_BETTER) for name in policies}
    differences: dict[str, Any] = {name: dict.fromkeys(IS_MORE_BETTER) for name in baselines}
    best_baseline = dict.fromkeys(IS_MORE_BETTER)
    for score, is_more_better in IS_MORE_BETTER.items():
        values = {}
        for name in policies:
            by_seed = [score_in(run["policies"][name], score) for run in runs]
            if None not in by_seed:
                values[name] = np.array(by_seed)
                means[name][score] = bootstrap(values[name])
        scored = [name for name in baselines if name in values]
        if policy in values:
            for name in scored:
                differences[name][score] = bootstrap(values[policy] - values[name])
        rivals = {name: values[name].mean() for name in scored if name != "unbounded"}
        if rivals:
            choose = max if is_more_better else min
            best_baseline[score] = choose(rivals, key=rivals.__getitem__)
    return {"means": means, "differences": differences, "best_baseline": best_baseline}
