"""Generate the source of a standalone NumPy solver from a canonical problem, and compile it."""

import functools
import linecache
from collections.abc import Callable, Sequence
from typing import Any

from derive.canonical.canonical_problem import CanonicalProblem, ProblemClass
from derive.codegen.linear_solver import build_linear_solver
from derive.codegen.module import build_module, validate_function_name
from derive.codegen.nonlinear_solver import build_nonlinear_solver
from derive.printing.source import format_problem_source

_SOLVER_BUILDERS = {
    ProblemClass.QUADRATIC: build_linear_solver,
    ProblemClass.NONLINEAR_LEAST_SQUARES: build_nonlinear_solver,
}


def generate_solver_source(
    canonical: CanonicalProblem,
    name: str = "solve",
    solution: Sequence[str] = (),
    assumptions: Sequence[str] = (),
) -> str:
    """`solution` and `assumptions` are lines for the docstring. Errors quote the assumptions."""
    validate_function_name(name)
    definitions = _SOLVER_BUILDERS[canonical.problem_class](canonical, name, assumptions)
    sections = [
        ("Minimise:", [format_problem_source(canonical.problem, shapes=False)]),
        ("Solution:", solution),
        ("Assumptions:", assumptions),
    ]
    return build_module(sections, definitions, name)


class CompiledSolver:
    """A function of a generated module. A nonlinear `solve` has `solve_many` as an attribute."""

    __wrapped__: Callable[..., Any]
    solve_many: CompiledSolver

    def __init__(self, source: str, name: str) -> None:
        namespace = _execute_module(source)
        functools.update_wrapper(self, namespace[name])
        self._source, self._name = source, name
        if "solve_many" in namespace and name != "solve_many":
            self.solve_many = CompiledSolver(source, "solve_many")

    def __call__(self, /, *arguments: Any, **data: Any) -> Any:
        return self.__wrapped__(*arguments, **data)

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledSolver, (self._source, self._name)


def compile_solver(source: str) -> CompiledSolver:
    return CompiledSolver(source, "solve")


@functools.lru_cache(maxsize=128)
def _execute_module(source: str) -> dict[str, Any]:
    """Cached, so that an unpickled result has the type of the solver's own results."""
    filename = f"<generated solver {hash(source):x}>"
    # This lets tracebacks and `inspect.getsource` show the generated lines.
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    namespace: dict[str, Any] = {"__name__": "generated_solver"}
    exec(compile(source, filename, "exec"), namespace)

    def reduce_result(result: tuple[Any, ...]) -> tuple[Any, ...]:
        return _restore_result, (source, type(result).__name__, *result)

    for item in namespace.values():
        if isinstance(item, type) and issubclass(item, tuple):
            # pickle cannot import the result classes, because the module is not in sys.modules.
            item.__reduce__ = reduce_result  # type: ignore[method-assign, assignment]
    return namespace


def _restore_result(source: str, class_name: str, *fields: Any) -> Any:
    return _execute_module(source)[class_name](*fields)
