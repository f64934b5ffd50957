"""The interface between the Newton iteration and a way to compute its steps."""

from abc import ABC, abstractmethod


class StepSolver(ABC):
    """Minimises the penalty plus a second-order approximation of the loss, at each iterate of a batch.

    The gradient is always the true one, so an inexact Hessian or minimiser changes only the number of steps.
    """

    is_exhausted = False
    """Whether it has used up its budget for this batch, so that another solver must take over."""

    @abstractmethod
    def propose_steps(self, count: int, step_index: int, remaining_steps: float) -> None:
        """Set the first `count` trials to the minimisers for their models, and those models' backtrack limits.

        It reads the models' indices from `objective.trials.models`, which the line search wrote, and writes
        `trials.coefs` and `trials.intercepts`.

        `step_index` counts this object's earlier steps on the batch. `remaining_steps` is how many more the slowest
        model needs at its present rate of convergence.
        """
