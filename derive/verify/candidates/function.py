"""A candidate that is a Python function: how it is called, and how its result is read."""

import annotationlib
import copy
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from types import FrameType
from typing import cast

import numpy as np

from derive.errors import ReadError
from derive.exact.data import Values
from derive.exact.linear_algebra import Matrix, Value
from derive.exact.sampling import evaluate_shape
from derive.semantics.problem import ProblemDefinition, Variable
from derive.syntax.lexer import quote_name
from derive.syntax.names import canonicalize_name
from derive.verify.candidates import CandidateError
from derive.verify.candidates.warning_suppression import suppress_warnings
from derive.verify.values import Argument, Arguments, FloatArray, convert_to_floats

type CallingConvention = tuple[list[str], dict[str, str]]
"""The names to pass by position, and the name to pass for each keyword."""

START = "start"


class FunctionCandidate:
    """`inputs` holds the data, and for a gradient the unknowns too.

    With `offers_start`, a parameter named `start` receives the unknowns' values in the data.
    """

    label = "function"

    def __init__(
        self,
        function: Callable[..., object],
        problem: ProblemDefinition,
        inputs: tuple[Variable, ...],
        *,
        offers_start: bool = False,
    ) -> None:
        self.function, self.unknowns, self.inputs = function, problem.unknowns, inputs
        signature = _read_signature(function)
        self.takes_start = offers_start and START in signature.parameters.keys() - problem.names
        names = [variable.name for variable in inputs] + [START] * self.takes_start
        self.positional_names, self.keywords = _select_convention(signature, names, problem)
        self._buffers: dict[str, FloatArray] | None = None

    def create_buffered_copy(self) -> FunctionCandidate:
        """A candidate whose calls all receive the same array objects, refilled with the data."""
        candidate = copy.copy(self)
        candidate._buffers = {}
        return candidate

    def build_arguments(self, data: Values) -> Arguments:
        arguments = convert_to_floats(self.inputs, data)
        if self.takes_start:
            start = convert_to_floats(self.unknowns, data).values()
            arguments[START] = cast(Argument, tuple(start))
        return arguments

    def compute_result(self, data: Values) -> tuple[Values, Fraction]:
        arguments = self.build_arguments(data)
        for name, value in arguments.items():
            if self._buffers is not None and isinstance(value, np.ndarray):
                arguments[name] = buffer = self._buffers.setdefault(name, value)
                buffer[...] = value
        result = self._call_function(arguments)
        for name, original in convert_to_floats(self.inputs, data).items():
            if not np.array_equal(np.asarray(arguments[name]), np.asarray(original)):
                hint = f"Look for an in-place operation, such as '{name} -= …', and use a copy."
                raise CandidateError("inputs", f"changes its input {name}", hint)
        return read_return_value(result, self.unknowns, data), Fraction(0)

    def forms_square_matrix(self, data: Values, size: int) -> bool:
        """Whether a call holds an array of `size` × `size` entries. Unlike timing the call, this is
        deterministic, and the profiler sees only the current thread.
        """
        entry_counts = {0}

        def record_arrays(frame: FrameType, event: str, result: object) -> None:
            values = (result, *frame.f_locals.values()) if event == "return" else ()
            entry_counts.update(v.size for v in values if type(v) is np.ndarray)

        arguments, previous_profiler = self.build_arguments(data), sys.getprofile()
        sys.setprofile(record_arrays)
        try:
            with suppress(CandidateError):
                self._call_function(arguments)
        finally:
            sys.setprofile(previous_profiler)
        return max(entry_counts) >= size**2

    def _call_function(self, arguments: Arguments) -> object:
        positional = [arguments[name] for name in self.positional_names]
        keywords = {keyword: arguments[name] for keyword, name in self.keywords.items()}
        try:
            # The verdict must not depend on whether the caller turns warnings into errors.
            with suppress_warnings(), np.errstate(all="ignore"):
                return self.function(*positional, **keywords)
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)[1:]
            user_frames = [frame for frame in frames if frame.filename == frames[0].filename]
            hint = "It could not be called with these arguments."
            for frame in user_frames[-1:]:
                hint = f"It raised at {Path(frame.filename).name}:{frame.lineno}, in {frame.name}."
                hint += f"\n    {frame.line}" if frame.line else ""
            for name in (v.name for v in self.inputs if "diagonal" in v.traits):
                hint += f"\n{name} is passed as its diagonal, a 1-D array."
            message = f"raises {type(error).__name__}: {error}".rstrip(".: ")
            is_singular = isinstance(error, np.linalg.LinAlgError)
            raise CandidateError("raises", message, hint, reports_singularity=is_singular) from None


def _read_signature(function: Callable[..., object]) -> inspect.Signature:
    try:
        return inspect.signature(function, annotation_format=annotationlib.Format.STRING)
    except TypeError, ValueError:  # Some compiled functions have no signature.
        return inspect.signature(lambda *arguments: None)


def _select_convention(
    signature: inspect.Signature, names: list[str], problem: ProblemDefinition
) -> CallingConvention:
    """Those of `names` that are not the problem's data can only be passed by name."""
    for positional_names, keywords in _generate_conventions(signature, names, problem):
        try:
            signature.bind(*positional_names, **keywords)
        except TypeError:
            continue
        return positional_names, keywords
    data_names = ", ".join(quote_name(variable.name) for variable in problem.data)
    remedies = []
    if all(name.isidentifier() for name in names):
        remedies.append(f"name its parameters {', '.join(names)}" if names else "remove them")
    if problem.has_positional_data:
        remedies.append(f"take {data_names} in that order, which is that of 'given'")
    elif problem.data:
        remedies.append(f"state their order in the problem, as in 'given {data_names}'")
    advice = ", or ".join(remedies)
    raise ReadError(
        f"The function's parameters ({', '.join(signature.parameters)}) do not match the data. "
        f"{advice[:1].upper()}{advice[1:]}."
    )


def _generate_conventions(
    signature: inspect.Signature, names: list[str], problem: ProblemDefinition
) -> Iterator[CallingConvention]:
    """By parameter name, then in `given` order, then as `**keywords`."""
    parameters = signature.parameters.values()
    named = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    spellings = {_normalize_name(parameter): parameter for parameter in named}
    keywords = {
        name if name in named else spellings.get(_normalize_name(name), name): name
        for name in names
    }
    if len(keywords) == len(names) and set(keywords) <= set(named):
        leading = [p.name for p in parameters if p.kind is p.POSITIONAL_ONLY and p.name in keywords]
        others = {keyword: name for keyword, name in keywords.items() if keyword not in leading}
        yield [keywords[keyword] for keyword in leading], others
    if problem.has_positional_data:
        positional_names = [variable.name for variable in problem.data]
        others = {key: name for key, name in keywords.items() if name not in positional_names}
        for index, keyword in enumerate(named):
            if keyword in others and index < len(positional_names):
                positional_names.insert(index, others.pop(keyword))
        yield positional_names, others
    if len(keywords) == len(names):
        yield [], keywords


def _normalize_name(name: str) -> str:
    """`lambda_`, `λ` and `lam` are one name, and so are `class_` and `class`."""
    return canonicalize_name(name.rstrip("_"))


def read_return_value(result: object, unknowns: tuple[Variable, ...], sizes: Values) -> Values:
    """`result` is the sole unknown, a sequence in `over` order, a named tuple or a mapping."""
    names = [unknown.name for unknown in unknowns]
    fields = result._asdict() if hasattr(result, "_asdict") else result
    items = fields.items() if isinstance(fields, Mapping) else ()
    by_name = {_normalize_name(str(key)): value for key, value in items}
    if all(_normalize_name(name) in by_name for name in names):
        parts = [by_name[_normalize_name(name)] for name in names]
    elif len(names) == 1:
        parts = [result]
    elif isinstance(result, tuple | list) or (isinstance(result, np.ndarray) and result.ndim):
        parts = list(result)
    else:
        parts = []
    if len(parts) != len(names):
        message = f"returns {_describe_value(result)}, not {len(names)} unknowns"
        hint = f"Return a tuple ({', '.join(names)}), or a dict with those keys."
        raise CandidateError("shape", message, hint)
    return {u.name: _read_unknown(part, u, sizes) for u, part in zip(unknowns, parts, strict=True)}


def _read_unknown(part: object, unknown: Variable, sizes: Values) -> Value:
    matrix_shape = evaluate_shape(unknown, sizes)
    shape = matrix_shape[: ("scalar", "vector", "matrix").index(unknown.kind)]
    array = _convert_to_real_array(part)
    if array is None or array.shape != shape:
        expected = f"an array of shape {shape}" if shape else "one number"
        message = f"returns {_describe_value(part)} for {unknown.name}, not {expected}"
        hint = f"Return {unknown.name} alone as {expected}, in the order that 'over' gives."
        raise CandidateError("shape", message, hint)
    if not np.isfinite(array).all():
        hint = "Look for a division by zero, or the root or logarithm of a negative number."
        raise CandidateError("not finite", f"returns NaN or infinity for {unknown.name}", hint)
    exact: Matrix = np.frompyfunc(Fraction, 1, 1)(array.reshape(matrix_shape))
    return exact if shape else exact[0, 0]


def _convert_to_real_array(value: object) -> FloatArray | None:
    try:
        array = np.asarray(value)
        is_real = value is not None and array.dtype.kind in "iufcO"
        return array.real.astype(float) if is_real and not np.iscomplex(array).any() else None
    except TypeError, ValueError, OverflowError:
        return None


def _describe_value(value: object) -> str:
    array = _convert_to_real_array(value)
    if array is not None:
        return f"an array of shape {array.shape}" if array.ndim else "one number"
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype}"
    return "None" if value is None else f"a {type(value).__name__}"
