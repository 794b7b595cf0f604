"""A u = y implies K A u = K y, and the converse holds if K is definite."""

from dataclasses import replace

from derive.calculus.builder import DerivationBuilder
from derive.calculus.rules.stationarity import StationarySystem, add_equations_step
from derive.canonical.definiteness import infer_atom_sign
from derive.canonical.monomials import Atom
from derive.printing.document import Sentence, join_items


def find_left_factors(builder: DerivationBuilder, system: StationarySystem) -> dict[str, Atom]:
    """Map an unknown's name to the semidefinite matrix that starts each term of its equation."""
    factors = {}
    for unknown in system.unknowns:
        form = system.equations[unknown.name]
        first_atoms = {term.atoms[0] if len(term.atoms) > 1 else None for term in form}
        atom = first_atoms.pop() if len(first_atoms) == 1 < len(form) else None
        if atom and infer_atom_sign(atom, builder.scope) in ("positive", "nonnegative"):
            factors[unknown.name] = atom
    return factors


def cancel_left_factors(
    builder: DerivationBuilder,
    system: StationarySystem,
    factors: dict[str, Atom],
    may_be_singular: bool,
) -> StationarySystem:
    system = replace(system, cancelled_factors=frozendict(factors))
    matrices = join_items([atom.expression for atom in dict.fromkeys(factors.values())])
    consequence = "which is invertible. Cancel it"
    if may_be_singular:
        consequence = "so it is enough to solve without it"
    reason = Sentence(t"Every term begins with {matrices}, {consequence}.")
    add_equations_step(builder, reason, system.equations.values(), system.variables)
    return system
