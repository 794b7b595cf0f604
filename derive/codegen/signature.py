"""A solver's interface: its signature, argument validation, result type and docstring entries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import sympy as sp

from derive.codegen.code import Code, build_call, build_list, quote_string
from derive.codegen.emitter import assign_identifiers
from derive.codegen.numpy_printer import NumpyPrinter
from derive.printing.source import format_source
from derive.semantics.problem import TRAIT_DESCRIPTIONS, Variable

VALUE_ERROR_ENTRY = (
    "ValueError: a shape is wrong, a value is not finite, or a declaration is violated."
)
_TRAIT_CONDITIONS = {
    "positive": ("{0} > 0", "{0} > 0"),
    "nonnegative": ("{0} >= 0", "{0} >= 0"),
    "spd": ("_is_definite({0})", "{0} positive definite"),
}
"""The code that tests each trait, and its description."""


@dataclass(frozen=True)
class SolverSignature:
    """If `is_batched`, each vector argument may have one row for each curve."""

    printer: NumpyPrinter
    is_batched: bool = False

    @cached_property
    def size_arguments(self) -> list[sp.Symbol]:
        """The sizes that no data determine, which the caller must pass."""
        problem = self.printer.problem
        determined = {size for v in problem.data for size in (*v.shape, v.symbol)}
        return [s for s in problem.sizes if s not in determined and s not in problem.fixed]

    @cached_property
    def sizes_variable(self) -> str:
        """The name of the generated dict of sizes."""
        return self.printer.names.create_name("sizes")

    def build_header(self, name: str, return_type: str, extra: Sequence[str] = ()) -> list[str]:
        """The decorators and the `def` line. `extra` names array arguments that follow the data."""
        problem, names = self.printer.problem, self.printer.names
        positional = [f"{names[v.name]}: {_get_argument_type(v)}" for v in problem.data]
        positional += [f"{argument}: ArrayLike" for argument in extra]
        keywords = [f"{names[size.name]}: int" for size in self.size_arguments]
        if not problem.has_positional_data:
            positional, keywords = [], positional + keywords
        aliases = ", ".join(
            f"{quote_string(item.name)}: {quote_string(names[item.name])}"
            for item in (*problem.data, *self.size_arguments)
            if item.name not in (*extra, *names.identifiers.values())
        )
        parameters = ", ".join(positional + ["*"] * bool(keywords) + keywords)
        return [
            *[f"@_accept_aliases({{{aliases}}})"] * bool(aliases),
            '@np.errstate(all="ignore")',
            f"def {name}({parameters}) -> {return_type}:",
        ]

    def build_validation(self) -> list[str]:
        """The lines that validate the arguments, and read the sizes that the emitted body uses."""
        problem, names, sizes = self.printer.problem, self.printer.names, self.sizes_variable
        scalars = [variable for variable in problem.data if variable.kind == "scalar"]
        arrays = [variable for variable in problem.data if variable.kind != "scalar"]
        lines = [line for variable in scalars for line in self._validate_argument(variable)]
        for size in self.size_arguments:
            call = build_call("_validate_integer", quote_string(size.name), names[size.name], 1)
            lines.append(f"{names[size.name]} = {call}")
        given = {*problem.fixed, *(s for s in problem.sizes if s.name in problem.variables)}
        unknown = {size for variable in arrays for size in variable.shape} - given
        inferred = [size for size in problem.sizes if size in unknown]
        known = dict.fromkeys(s for v in arrays for s in _get_dimensions(v) if s not in inferred)
        items = (f"{self._quote_size(s)}: {self.printer.print_scalar(s)}" for s in known)
        if arrays or self.is_batched:
            lines.append(f"{sizes}: dict[str, int] = {{{', '.join(items)}}}")
        lines += [line for variable in arrays for line in self._validate_argument(variable)]
        loaded_names = self.printer.find_loaded_names()
        if used := [size for size in inferred if names[size.name] in loaded_names]:
            lookups = ", ".join(f"{sizes}[{self._quote_size(size)}]" for size in used)
            lines.append(f"{', '.join(names[size.name] for size in used)} = {lookups}")
        return lines

    def describe_objective(self) -> str:
        """A docstring's summary line."""
        problem = self.printer.problem
        unknowns = ", ".join(self.printer.names[unknown.name] for unknown in problem.unknowns)
        constraints = ", ".join(format_source(item, problem) for item in problem.constraints)
        verb = "minimises" if len(problem.unknowns) == 1 else "minimise"
        clause = f" subject to {constraints}" if constraints else ""
        objective = format_source(problem.objective, problem)
        return f"Compute the {unknowns} that {verb} {objective}{clause}."

    def describe_variable(self, variable: Variable) -> str:
        sizes = list(map(self._format_size, _get_dimensions(variable)))
        shape = f"shape ({', '.join(sizes)}{',' * (len(sizes) == 1)})" if sizes else "a scalar"
        traits = [TRAIT_DESCRIPTIONS.get(trait, trait) for trait in sorted(variable.traits)]
        return f"{self.printer.names[variable.name]}: {', '.join([shape, *traits])}."

    def describe_arguments(self) -> list[str]:
        sizes = [f"{self.printer.names[size.name]}: a size." for size in self.size_arguments]
        return [*map(self.describe_variable, self.printer.problem.data), *sizes]

    def build_result_class(
        self, name: str, extra_fields: Mapping[str, str] = frozendict()
    ) -> list[str]:
        unknowns = self.printer.problem.unknowns
        identifiers = assign_identifiers((unknown.name for unknown in unknowns), set(extra_fields))
        fields = {
            identifiers[unknown.name]: "Array" if self.is_batched else get_result_type(unknown)
            for unknown in unknowns
        }
        lines = (f"    {field}: {type_}" for field, type_ in {**fields, **extra_fields}.items())
        return [f"class {name}(NamedTuple):", *lines]

    def _format_size(self, size: sp.Expr) -> str:
        return str(size.subs(self.printer.problem.fixed))

    def _quote_size(self, size: sp.Expr) -> Code:
        return quote_string(self._format_size(size))

    def _validate_argument(self, variable: Variable) -> list[str]:
        name, traits = self.printer.names[variable.name], variable.traits
        shape = list(map(self._quote_size, _get_dimensions(variable)))
        arguments: list[object] = [build_list(shape), self.sizes_variable]
        if not shape:
            function = "_validate_integer" if "integer" in traits else "_validate_scalar"
            arguments = []
        elif self.is_batched and variable.kind == "vector":
            function, arguments = "_validate_curves", [*shape, self.sizes_variable]
        elif variable.is_symmetric and len(shape) == 2:
            function = "_validate_symmetric"
            arguments += ["psd=True"] * ("psd" in traits)
        else:
            function = "_validate_array"
        lines = [f"{name} = {build_call(function, quote_string(variable.name), name, *arguments)}"]
        if len(shape) < 2:
            traits = frozenset({"spd": "positive", "psd": "nonnegative"}.get(t, t) for t in traits)
        if variable.symbol in self.printer.factorized_arguments:
            traits -= {"spd"}
        for trait in sorted(traits & _TRAIT_CONDITIONS.keys()):
            condition, description = _TRAIT_CONDITIONS[trait]
            declaration = quote_string(description.format(variable.name))
            lines.append(f"_require_declaration({condition.format(name)}, {declaration})")
        return lines


def get_result_type(unknown: Variable) -> str:
    return "float" if unknown.kind == "scalar" else "Array"


def _get_argument_type(variable: Variable) -> str:
    if variable.kind != "scalar":
        return "ArrayLike"
    return "int" if "integer" in variable.traits else "float"


def _get_dimensions(variable: Variable) -> list[sp.Expr]:
    """The shape of the argument's NumPy array."""
    rank = ("scalar", "vector", "matrix").index(variable.kind) - ("diagonal" in variable.traits)
    return list(variable.shape[:rank])
