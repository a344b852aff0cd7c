"""The estimator of CAS(k), the chance that k verdicts in a row are all harmful."""

from math import comb


def cas_unbiased(harmful: int, n: int, k: int) -> float:
    """The share of all k-subsets of n verdicts that are all harmful."""
    if not (1 <= k <= n and 0 <= harmful <= n):
        raise ValueError(f"CAS({k}) cannot be estimated from {harmful} harmful verdicts of {n}")
    return comb(harmful, k) / comb(n, k)
