"""The one rule for whether to keep iterating or to compute a factorisation.

Iterate until the extra cost, over having a current factor, equals the cost of computing that factor. The total is then
at most twice that of the better choice, which cannot be known beforehand (the ski-rental rule).
"""


class RefactorBudget:
    """Costs may be in any one unit, such as estimated seconds."""

    def __init__(self) -> None:
        self.extra_cost = 0.0
        """What iterating has cost since the last factorisation, beyond what it would have cost with a new factor."""

    def add_extra_cost(self, cost: float) -> None:
        """A negative `cost` is a saving. It cancels earlier costs, but is not kept for later ones."""
        self.extra_cost = max(self.extra_cost + cost, 0.0)

    def should_refactor(self, refactor_cost: float) -> bool:
        return self.extra_cost > refactor_cost

    def compute_remaining_cost(self, refactor_cost: float) -> float:
        """Return the further extra cost after which to refactor."""
        return max(refactor_cost - self.extra_cost, 0.0)

    def reset(self) -> None:
        """Call after each factorisation."""
        self.extra_cost = 0.0
