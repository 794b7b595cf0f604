"""Build verdicts from outcomes, with the counterexample as Python source."""

import textwrap
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from derive.exact.data import Values, stack_values
from derive.exact.evaluator import convert_to_matrix
from derive.exact.linear_algebra import Value
from derive.verify.cases import SizeMap, format_named_shapes
from derive.verify.comparison.criteria import EPSILON
from derive.verify.comparison.runner import CaseRunner, Outcome
from derive.verify.values import Argument, Arguments
from derive.verify.verdict import Status, Verdict

_LINE_WIDTH = 88
_MAX_COMMENT_LENGTH = 60
_MAX_PRINTED_ENTRIES = 300
_MAX_PRINTED_RESULT_ENTRIES = 24
_MAX_FRACTION_BITS = 400


def build_failure_verdict(
    status: Status,
    runner: CaseRunner,
    failure: Outcome,
    hint: str,
    vector_names: set[str],
    previous: Outcome | None,
) -> Verdict:
    """The results in `vector_names` are reported as 1-D arrays."""

    def flatten_vectors(values: Values) -> Values:
        vectors = {n: convert_to_matrix(values[n]).ravel() for n in vector_names & values.keys()}
        return values | vectors

    reference, result = failure.reference, failure.result
    arguments = runner.candidate.build_arguments(failure.data)
    expected = flatten_vectors(reference.find_nearest(result) if result else reference.point)
    actual = flatten_vectors(result)
    is_exact = not runner.rtol and not reference.is_rounded
    earlier = runner.candidate.build_arguments(previous.data) if previous else None
    lines = _format_arguments("previous", "previous", earlier) if earlier else []
    lines += _format_arguments("data", "counterexample", arguments)
    lines += [_format_result("expected", expected, is_exact)]
    lines += [_format_result("actual", actual, is_exact)] if actual else []
    return Verdict(
        status,
        _describe_failure(status, runner, failure),
        hint,
        textwrap.indent("\n".join(lines), "    "),
        arguments,
        _round_values(expected),
        _round_values(actual) or None,
        earlier,
    )


def build_pass_verdict(
    runner: CaseRunner, outcomes: Sequence[Outcome], remarks: Sequence[str]
) -> Verdict:
    compared = [outcome for outcome in outcomes if outcome.result and not outcome.is_tolerated]
    if runner.rtol:
        accuracy = f"with relative errors up to {max(outcome.error for outcome in compared):.1g}"
    else:
        accuracy = "to 30 digits" if any(o.reference.is_rounded for o in compared) else "exactly"
    reason = f"the {runner.candidate.label} agrees on {len(compared)} datasets, {accuracy}."
    if count := sum(outcome.is_tolerated for outcome in outcomes):
        reason += f" On {count} more, it meets a tolerance, or its search ends elsewhere."
    for outcome in [outcome for outcome in outcomes if outcome.exception][:1]:
        reason += f" On {_describe_case(outcome)}, it {outcome.exception}."
    sentences = reason, _describe_size_ranges(runner, outcomes), *remarks
    return Verdict("correct", " ".join(filter(None, sentences)))


def _describe_failure(status: Status, runner: CaseRunner, failure: Outcome) -> str:
    symptom = str(failure.exception or f"has a relative error of {failure.error:.2g}")
    subject = f"the {runner.candidate.label}"
    if status == "wrong":
        limit = f" (rtol is {runner.rtol:g})" if runner.rtol and not failure.exception else ""
        return f"{subject} {symptom}{limit}, on {_describe_case(failure)}."
    baseline = max(failure.reference.compute_baseline(), EPSILON)
    return (
        f"{subject} is correct on well-conditioned data, but on {_describe_case(failure)} it "
        f"{symptom}. QR and lstsq stay within {baseline:.1g}."
    )


def format_sizes(sizes: SizeMap) -> str:
    return ", ".join(f"{name} = {size}" for name, size in sizes.items())


def _describe_case(outcome: Outcome) -> str:
    sizes = format_sizes({name: int(outcome.data[name]) for name in outcome.case.sizes})
    return f"{outcome.case.label} with {sizes}" if sizes else f"some {outcome.case.label}"


def _describe_size_ranges(runner: CaseRunner, outcomes: Sequence[Outcome]) -> str:
    ranges = []
    for name in outcomes[0].case.sizes:
        sizes = [int(outcome.data[name]) for outcome in outcomes]
        ranges.append(f"{name} from {min(sizes)} to {max(sizes)}")
    declarations = format_named_shapes(runner.scope)
    if not ranges:
        return f"Sizes tried: {declarations}." if declarations else ""
    return f"Sizes tried: {', '.join(ranges)}" + (f" ({declarations})." if declarations else ".")


def _format_arguments(label: str, attribute: str, arguments: Arguments) -> list[str]:
    if sum(getattr(value, "size", 1) for value in arguments.values()) > _MAX_PRINTED_ENTRIES:
        return [f"{label} = verdict.{attribute}  # too many numbers to print"]
    items = [f'"{name}": {_format_argument(value)}' for name, value in arguments.items()]
    line = f"{label} = {{{', '.join(items)}}}"
    if len(line) <= _LINE_WIDTH:
        return [line]
    return [f"{label} = {{", *(f"    {item}," for item in items), "}"]


def _format_result(label: str, values: Values, is_exact: bool) -> str:
    """If `is_exact`, short fractions are added as a comment."""
    sources = [_format_argument(value) for value in _round_values(values).values()]
    if len(stack_values(values)) > _MAX_PRINTED_RESULT_ENTRIES:
        sources = [f'verdict.{label}["{name}"]' for name in values]
    source = sources[0] if len(sources) == 1 else f"({', '.join(sources)})"
    comment = "; ".join(f"{name} = {_format_fractions(value)}" for name, value in values.items())
    if not is_exact or len(comment) > _MAX_COMMENT_LENGTH:
        comment = ", ".join(values) if len(values) > 1 else ""
    return f"{label} = {source}" + (f"  # {comment}" if comment else "")


def _format_argument(value: Argument) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_format_argument, value))}{',' * (len(value) == 1)})"
    entries = np.asarray(value).tolist()
    source = f"np.array({entries})" if isinstance(entries, list) else repr(entries)
    return textwrap.fill(source, _LINE_WIDTH - 12, subsequent_indent=" " * 8)


def _format_fractions(value: Value) -> str:
    if isinstance(value, np.ndarray):
        return f"[{', '.join(map(_format_fractions, value))}]"
    # `str` rejects very long integers. The filler is too long to be printed as a comment.
    bits = max(value.numerator.bit_length(), value.denominator.bit_length())
    return "." * (_MAX_COMMENT_LENGTH + 1) if bits > _MAX_FRACTION_BITS else str(value)


def _round_values(values: Values) -> Arguments:
    def round_entry(entry: Fraction) -> float:
        return float(entry) if abs(entry) < 2**1023 else np.inf if entry > 0 else -np.inf

    return {name: np.vectorize(round_entry, [float])(value)[()] for name, value in values.items()}
