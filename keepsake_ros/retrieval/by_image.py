"""For a robot that has lost its pose: the keyframes that look most like an image."""

from collections.abc import Iterable

import numpy as np
import torch

from keepsake_ros.bank.bank import Bank
from keepsake_ros.bank.keyframe import Origin
from keepsake_ros.errors import InputError
from keepsake_ros.retrieval import excluded_from
from keepsake_ros.retrieval.hits import Hits
from keepsake_ros.retrieval.rule import Ranking


def retrieve_by_features(
    bank: Bank,
    features: torch.Tensor,
    k: int,
    least_similarity: float,
    exclude: Iterable[int] | None,
    origin: Origin | None,
) -> Hits:
    """Ranks the keyframes by their cosine with each of (N,D) unit features."""
    excluded = excluded_from(bank, exclude, origin)
    if not bank.keyframes:
        return Hits.none(bank, len(features), k, coverage=np.nan)
    stored = bank.columns.features
    if stored is None or len(stored[0]) != features.shape[1]:
        theirs = "none" if stored is None else f"length {len(stored[0])}"
        raise InputError(
            f"the query's features have length {features.shape[1]}, and the keyframes' {theirs}"
        )
    # Page by page, since joining a building's features would take longer than this.
    wanted = features.numpy(force=True)
    cosine = np.concatenate([wanted @ page.T for page in stored.pages], axis=1).clip(0, 1)
    scores = np.where(cosine >= least_similarity, cosine, 0)
    return Hits.of(bank, Ranking.by_score(scores, k, excluded), k)
