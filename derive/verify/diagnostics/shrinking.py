"""Reduce a counterexample's sizes and values, preserving the kind of failure."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from itertools import takewhile
from random import Random

import numpy as np

from derive.errors import DataError
from derive.exact.data import bind_data, convert_to_arguments, stack_values
from derive.exact.evaluator import convert_to_matrix
from derive.exact.linear_algebra import Matrix, Scalar
from derive.semantics.problem import Variable
from derive.verify.cases import estimate_cost
from derive.verify.comparison.runner import CaseRunner, Outcome

_MAX_ATTEMPTS = 300
_MAX_COST = 150_000
_MAX_ENTRIES = 40
_MAX_TOTAL_ENTRIES = 300
_SIMPLE_VALUES = (1, 0, 2, -1, 3)


class Shrinker:
    """`best` is the smallest failure so far, and `passes` has each size's largest passing case.

    The budget counts operations, not time, so that the result is deterministic.
    """

    def __init__(self, runner: CaseRunner, failure: Outcome) -> None:
        self.runner, self.best, self.original = runner, failure, failure
        self.passes: dict[str, Outcome] = {}
        self.attempt_count = self.cost = 0

    def shrink_failure(self) -> Outcome:
        """Reduce each size by bisection, and then simplify the values if they are few."""
        scope, sizes = self.runner.scope, self.best.case.sizes
        for name in sorted(sizes, key=sizes.__getitem__):
            self._bisect_size(name)
        arguments = convert_to_arguments(scope.data, self.best.data)
        if sum(convert_to_matrix(value).size for value in arguments.values()) <= _MAX_TOTAL_ENTRIES:
            self.best = replace(self.best, data=self.best.data | bind_data(scope, arguments))
            for variable in scope.data * 2:
                if variable.name not in sizes:
                    self._simplify_values(variable)
        return self.best

    def _bisect_size(self, name: str) -> None:
        low = 0
        while (middle := (low + self.best.case.sizes[name]) // 2) > low:
            case = replace(self.best.case, sizes=self.best.case.sizes | {name: middle})
            for seed in range(2 if middle <= _MAX_ENTRIES else 1):
                outcome = self.runner.run_case(case, case.sizes, Random(seed))
                if self._accept_outcome(outcome):
                    break
            else:
                low = middle
                self.passes |= {name: outcome} if outcome and not outcome.failed else {}

    def _simplify_values(self, variable: Variable) -> None:
        """Round all entries together, and then replace each with the simplest value that fails."""
        value = convert_to_matrix(self.best.data[variable.name])
        for digits in (1, 3, 9) if value.size > 1 else ():
            if self._try_value(variable, np.frompyfunc(_round_to_digits, 2, 1)(value, digits)):
                break
        for index in np.ndindex(value.shape) if value.size <= _MAX_ENTRIES else ():
            value = convert_to_matrix(self.best.data[variable.name])
            is_mirrored = variable.is_symmetric and index[0] > index[1]
            if is_mirrored or ("diagonal" in variable.traits and index[0] != index[1]):
                continue
            for number in _generate_simpler_values(value.item(index)):
                changed = value.copy()
                changed[index] = changed[index[::-1] if variable.is_symmetric else index] = number
                if self._try_value(variable, changed):
                    break

    def _try_value(self, variable: Variable, value: Matrix) -> bool:
        scope, case = self.runner.scope, self.best.case
        data = self.best.data | {variable.name: value[0, 0] if variable.kind == "scalar" else value}
        self.attempt_count += 1
        self.cost += estimate_cost(scope, case.sizes)
        with suppress(ArithmeticError, DataError):
            if self.attempt_count <= _MAX_ATTEMPTS and self.cost <= _MAX_COST:
                bind_data(scope, convert_to_arguments(scope.data, data))  # Validates declarations.
                return self._accept_outcome(self.runner.compare_result(case, data))
        return False

    def _accept_outcome(self, outcome: Outcome | None) -> bool:
        original = self.original
        if outcome is None or outcome.kind != original.kind:
            return False
        if outcome.kind in ("undefined", "sizes"):
            # At equal sizes these formulas would have a value.
            before, after = (len(set(o.case.sizes.values())) for o in (original, outcome))
            is_reproduced = after >= before
        else:
            # A marginal failure might not reproduce on another platform.
            min_error = min(original.error, 100 * self.runner.rtol)
            is_reproduced = outcome.failed and outcome.error >= min_error
        if is_accepted := is_reproduced and _list_defects(outcome) <= _list_defects(original):
            self.best = outcome
        return is_accepted


def _list_defects(outcome: Outcome) -> set[str]:
    """The properties of the solution that make a counterexample less informative."""
    is_zero = not stack_values(outcome.reference.point).any()
    defects = {"zero": is_zero, "not unique": outcome.reference.null_space is not None}
    return {name for name, is_present in defects.items() if is_present}


def _generate_simpler_values(number: Scalar) -> Iterator[Scalar]:
    roundings = (_round_to_digits(number, digits) for digits in (1, 2, 4, 8, 10))
    candidates: list[Scalar] = [*_SIMPLE_VALUES, *roundings]
    return takewhile(lambda candidate: candidate != number, dict.fromkeys(candidates))


def _round_to_digits(number: Scalar, digits: int) -> Fraction:
    return Fraction(float(f"{float(number):.{digits - 1}e}"))
