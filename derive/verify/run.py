"""Accumulate one candidate's outcomes, and turn them into a verdict."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from derive.errors import UnsupportedError
from derive.exact.data import stack_values
from derive.exact.evaluator import convert_to_matrix
from derive.semantics.problem import ProblemDefinition
from derive.verify.candidates import CandidateError
from derive.verify.cases import Case, SizeMap
from derive.verify.comparison.runner import CallPair, CaseRunner, Outcome, RepeatedCallRunner
from derive.verify.diagnostics import report
from derive.verify.diagnostics.hints import describe_instability, find_hint
from derive.verify.diagnostics.quantities import LOCAL_MINIMISER, CheckedQuantity
from derive.verify.diagnostics.shrinking import Shrinker
from derive.verify.verdict import Status, Verdict


@dataclass
class VerificationRun:
    """Each `check_…` method runs cases unless an earlier one has set the failing `verdict`.

    The results in `vector_names`, and those of vector unknowns, are reported as 1-D arrays.
    """

    problem: ProblemDefinition
    quantity: CheckedQuantity
    runner: CaseRunner
    base_sizes: Sequence[SizeMap]
    vector_names: set[str] = field(default_factory=set)
    outcomes: list[Outcome] = field(default_factory=list)
    verdict: Verdict | None = None
    call_pairs: list[CallPair] = field(default_factory=list)

    def check_repeated_calls(self, calls: RepeatedCallRunner) -> None:
        """Must run first: a stale cache would make later counterexamples irreproducible."""
        self.call_pairs = list(calls.run_sequence())
        for pair in (pair for pair in self.call_pairs if pair.current.failed):
            if confirmed := calls.verify_failure(pair):
                self._report_call_pair(confirmed)

    def check_exact_cases(self, cases: Iterable[Case]) -> None:
        """A formula may be undefined at some sizes, as inv(X'X) is for wide X, but not at all
        unequal sizes.
        """
        failure = self._find_failure(self.runner, cases)
        if self.outcomes and not failure:
            most_general = max(self.outcomes, key=_rank_generality)
            ranks = {_rank_generality(outcome) for outcome in self.outcomes if outcome.result}
            failure = None if _rank_generality(most_general) in ranks else most_general
        if not failure or self.verdict is not None:
            return
        # Shrinking would need a Newton search for each attempt, and these data are already small.
        is_nonlinear = self.quantity is LOCAL_MINIMISER
        shrunk = failure if is_nonlinear else Shrinker(self.runner, failure).shrink_failure()
        if shrunk.exception:
            hint = shrunk.exception.hint
        else:
            hint = find_hint(self.problem, self.quantity, self.runner, failure, self.base_sizes)
        self._report_failure("wrong", shrunk, self._describe_pass_count() * failure.failed + hint)

    def check_float_cases(self, runner: CaseRunner, cases: Iterable[Case]) -> None:
        """The exact cases have passed, so no mutation of the objective explains a failure here."""
        if not (failure := self._find_failure(runner, cases)):
            return
        hint = self._describe_pass_count()
        if self.quantity is not LOCAL_MINIMISER:
            shrinker = Shrinker(runner, failure)
            failure = shrinker.shrink_failure()
            nearest = [
                report.format_sizes(passed.case.sizes)
                for name, passed in shrinker.passes.items()
                if passed.case.sizes[name] > max(sizes[name] for sizes in self.base_sizes)
            ]
            hint += f"It passes at {', and at '.join(nearest)}. " if nearest else ""
        hint += failure.exception.hint if failure.exception else failure.case.hint
        self._report_failure("wrong", failure, hint)

    def check_precision(self, runner: CaseRunner, cases: Iterable[Case]) -> None:
        """An error counts only if the result ignores an input's low bits.

        On these data, finite differences or an absolute tolerance leave an error too.
        """
        for outcome in runner.run_cases(cases if self.verdict is None else []):
            if not (outcome.result and runner.rtol < outcome.error < 0.1):
                continue
            for name in (v.name for v in runner.scope.data if v.kind != "scalar"):
                array = convert_to_matrix(outcome.data[name])
                rounded = outcome.data | {name: array.astype(np.float32)}
                with suppress(CandidateError):
                    result, _ = runner.candidate.compute_result(rounded)
                    is_rounded = np.any(rounded[name] != array)
                    if is_rounded and (stack_values(result) == stack_values(outcome.result)).all():
                        hint = (
                            f"Its result is the same if {name} is rounded to single precision. "
                            "Look for code that rounds the data or the result."
                        )
                        return self._report_failure("wrong", outcome, hint)

    def check_stability(self, runner: CaseRunner, cases: Iterable[Case]) -> None:
        accuracy_outcomes = list(self.outcomes)
        if self._has_failed_call_pair() or not (failure := self._find_failure(runner, cases)):
            return
        shrunk = Shrinker(runner, failure).shrink_failure()
        self._report_failure("unstable", shrunk, describe_instability(shrunk, accuracy_outcomes))

    def build_verdict(self, *remarks: str) -> Verdict:
        """`remarks` are added to a correct verdict."""
        if self.verdict is None and self._has_failed_call_pair():
            self._report_call_pair(self.call_pairs[-1])
        if self.verdict is not None:
            return self.verdict
        if not self.outcomes:
            raise UnsupportedError(
                "No data were found at which the result is defined, so the claim was not checked. "
                "Look for a singular inverse, or a function outside its domain."
            )
        outcomes = [*self.outcomes, *(pair.current for pair in self.call_pairs)]
        return report.build_pass_verdict(self.runner, outcomes, remarks)

    def _has_failed_call_pair(self) -> bool:
        return any(pair.current.failed for pair in self.call_pairs)

    def _find_failure(self, runner: CaseRunner, cases: Iterable[Case]) -> Outcome | None:
        for outcome in runner.run_cases(cases) if self.verdict is None else ():
            self.outcomes.append(outcome)
            if outcome.failed:
                return outcome
        return None

    def _describe_pass_count(self) -> str:
        count = sum(bool(outcome.result) and not outcome.failed for outcome in self.outcomes)
        return f"It is right on {count} other dataset{'s' * (count > 1)}. " if count else ""

    def _report_call_pair(self, pair: CallPair) -> None:
        hint = (
            f"It is right on `previous`, and wrong on the next call, in which only "
            f"{pair.variable.name} differs. To reproduce that, copy `data` into the arrays of "
            f"`previous` between the calls. Look for a cache that misses a change of "
            f"{pair.variable.name}."
        )
        self._report_failure("wrong", pair.current, hint, pair.previous)

    def _report_failure(
        self, status: Status, failure: Outcome, hint: str, previous: Outcome | None = None
    ) -> None:
        vector_names = {u.name for u in self.problem.unknowns if u.kind == "vector"}
        vector_names |= self.vector_names
        self.verdict = report.build_failure_verdict(
            status, self.runner, failure, hint, vector_names, previous
        )


def _rank_generality(outcome: Outcome) -> int:
    """0 if a size is below 2, 1 if all sizes are equal, and otherwise 2."""
    sizes = set(outcome.case.sizes.values())
    return 0 if min(sizes, default=0) < 2 else min(len(sizes), 2)
