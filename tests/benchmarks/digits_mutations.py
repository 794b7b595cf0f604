"""Mutation testing of `check`: detected mutations, and false positives on correct solvers.

Mutations are applied to the derived formulas and the generated solvers of the whole catalogue.
Whether one changes the answer is decided apart from `check`, on other data. Run it as
`python -m tests.benchmarks.digits_mutations [MUTATIONS OF EACH KIND A PROBLEM]`.
"""

import ast
import copy
import re
import sys
import warnings
from collections import Counter
from itertools import islice
from random import Random

import numpy as np

import derive
from derive.exact.evaluator import Evaluator
from derive.exact.sampling import choose_tall_sizes, generate_solvable_samples
from derive.printing.source import format_source
from derive.semantics.catalog import CATALOGUE
from derive.verify.candidates import CandidateError
from derive.verify.candidates.formula import read_formula_candidate
from derive.verify.diagnostics.hints import NO_MUTATION_HINT
from tests.derive.verify.correct_solvers import KERNELS, build_solvers

EXPLICIT_FORMULAS = {
    "weighted-line": "u = x - w'x / sum(w) 1; m = (w .* u)'y / ((w .* u)'u); "
    "c = w'(y - m x) / sum(w)",
    "mixed-model": "V = inv(Z Z' + lam I); b = inv(X' V X) X' V y; u = Z' V (y - X b)",
    "constrained": "G = inv(X'X); h = G X'y; b = h - G C' inv(C G C') (C h - d)",
}
"""In place of derived solutions that hold block matrices or weighted means, which have no text."""
FORMULA_EDITS = [
    (r" \+ ", " - "),
    (r" - ", " + "),
    (r"'", " "),
    (r"inv\(", "("),
    (r"mean\(", "sum("),
    (r"\^2", "^3"),
    (r" / ", " * "),
]
NAME_EDITS = ["(2 {})", "({} / 2)", "(-{})", "(1.000000000001 {})"]
OPERATORS = {ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult}
COLUMNS = {
    "planted": "Planted",
    "refused": "Unreadable",
    "changed": "Change the answer",
    "caught": "Caught",
    "explained": "With a hint",
    "flagged": "Others flagged",
}
CHANGED = 1e-4
"""A solver's answer has changed if it moves by this much, which rounding does not explain."""


def format_solution(name, derivation):
    if name in EXPLICIT_FORMULAS:
        return EXPLICIT_FORMULAS[name]
    return "; ".join(
        f"{name} = {format_source(value)}" for name, value in derivation.solution.items()
    )


def generate_formula_mutants(text, derivation):
    names = "|".join(variable.name for variable in derivation.problem.data)
    edits = [(pattern, lambda _, new=new: new) for pattern, new in FORMULA_EDITS]
    edits += [(rf"\b({names})(_i)?\b", form.format) for form in NAME_EDITS]
    return [
        text[: match.start()] + edit(match[0]) + text[match.end() :]
        for pattern, edit in edits
        for match in re.finditer(pattern, text)
    ]


def is_formula_result_changed(problem, text):
    """Raises a ProblemError if the mutant cannot be read."""
    formula = read_formula_candidate(text, problem, problem.data)
    for data, _, minimiser in islice(generate_solvable_samples(problem, seed=99), 3):
        try:
            answer, noise = formula.compute_result(data)
        except CandidateError:
            return True
        if any(np.max(abs(answer[name] - minimiser[name])) > noise for name in minimiser):
            return True
    return False


def mutate_node(node):
    """The node with one mutation, or None."""
    match node:
        case ast.BinOp(op=op) | ast.AugAssign(op=op) if type(op) in OPERATORS:
            node = copy.copy(node)
            node.op = OPERATORS[type(op)]()
            return node
        case ast.Attribute(attr="T", value=inner) | ast.UnaryOp(op=ast.USub(), operand=inner):
            return inner
        case ast.Call(func=ast.Attribute(attr="sqrt"), args=[inner]):
            return inner
        case ast.BinOp(op=ast.MatMult()) | ast.Call(func=ast.Attribute(attr="mean" | "sum")):
            return _perturb_node(node)
        case ast.Call(args=[ast.Name(), ast.Name() as operand]):
            return operand
        case ast.Tuple(elts=[matrix, target], ctx=ast.Load()) if not isinstance(target, ast.Slice):
            return ast.Tuple([matrix, _perturb_node(target)], ast.Load())
        case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
            return ast.Constant(number + 1)
    return None


def select_solver_mutations(code, count, random):
    """The tree with each of some nodes that can be edited: half in `solve`, half in its helpers."""
    tree, chosen = ast.parse(code), []
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    for in_solve in (True, False):
        lines = [line for f in functions if (f.name == "solve") == in_solve for line in f.body]
        nodes = [node for line in lines for node in ast.walk(line) if mutate_node(node)]
        chosen += random.sample(nodes, min(len(nodes), count // 2))
    return [(tree, node) for node in chosen]


def compile_mutant(tree, target):
    class Mutator(ast.NodeTransformer):
        def visit(self, node):
            return mutate_node(node) if node is copied_target else self.generic_visit(node)

    tree, copied_target = copy.deepcopy((tree, target))
    names = {}
    exec(compile(ast.unparse(Mutator().visit(tree)), "<mutant>", "exec"), names)
    return names["solve"]


def generate_reference_cases(problem, solver):
    """Normal data of this script's own, with the answers: tall, wide and nearly dependent."""
    random, tall = np.random.default_rng(7), choose_tall_sizes(problem, 1)
    many = {name: size * (3 if size == max(tall.values()) else 1) for name, size in tall.items()}
    wide = {name: max(tall.values()) + 2 - size for name, size in tall.items()}
    for sizes in (tall, many, wide):
        for gap in (1, 1e-2, 1e-4):
            data = {v.name: _draw_array(v, sizes, gap, random) for v in problem.data}
            try:
                yield data, _flatten_result(solver(**data))
            except np.linalg.LinAlgError:
                continue


def is_solver_result_changed(mutant, cases):
    for data, answer in cases:
        try:
            with warnings.catch_warnings(action="ignore"):
                mutant_result = _flatten_result(mutant(**copy.deepcopy(data)))
        except Exception:
            return True
        same = mutant_result.shape == answer.shape
        if not (
            same and np.linalg.norm(mutant_result - answer) <= CHANGED * np.linalg.norm(answer)
        ):
            return True
    return False


def run_study(name, count):
    """The counts for formulas and for solvers, and the mutants that were missed."""
    derivation, random = derive.minimize(name), Random(name)
    problem, formulas, functions, missed = derivation.problem, Counter(), Counter(), []

    def record_verdict(counter, changes, claim, label):
        verdict = derivation.check(claim)
        caught = not verdict
        counter.update(explained=changes and caught and NO_MUTATION_HINT not in verdict.hint)
        counter.update(planted=1, changed=changes, caught=changes and caught)
        counter.update(flagged=caught and not changes)
        missed.extend([f"{name}: {label}"] * (changes and not caught))

    texts = generate_formula_mutants(format_solution(name, derivation), derivation)
    for text in random.sample(texts, min(count, len(texts))):
        try:
            changes = is_formula_result_changed(problem, text)
        except derive.ProblemError:
            formulas.update(planted=1, refused=1)
        else:
            record_verdict(formulas, changes, text, text)
    cases = list(generate_reference_cases(problem, derivation.solver()))
    for tree, node in select_solver_mutations(derivation.code(), count, random):
        mutant = compile_mutant(tree, node)
        label = f"line {node.lineno}, {ast.unparse(node)} -> {ast.unparse(mutate_node(node))}"
        record_verdict(functions, is_solver_result_changed(mutant, cases), mutant, label)
    return formulas, functions, missed


def find_false_positives():
    derivations = {name: derive.minimize(name) for name in CATALOGUE}
    groups = {
        "Formulas": {name: format_solution(name, d) for name, d in derivations.items()},
        "Generated solvers": {name: d.solver() for name, d in derivations.items()},
    } | {f"Solvers built on {label}": build_solvers(kernel) for label, kernel in KERNELS.items()}
    for label, claims in groups.items():
        yield label, len(claims), [n for n, c in claims.items() if not derivations[n].check(c)]


def _perturb_node(node):
    return ast.BinOp(node, ast.Mult(), ast.Constant(1.01))


def _draw_array(variable, sizes, gap, random):
    if "integer" in variable.traits:
        return sizes[variable.name]
    if variable.kind == "scalar":
        return random.uniform(0.2, 3) * gap**2
    rows, columns = map(Evaluator(sizes), variable.shape)
    if variable.traits & {"spd", "psd"}:
        root = random.normal(size=(rows, 2 * rows))
        return root @ root.T
    if variable.traits:
        return random.uniform(0.2, 3, rows)
    matrix = random.normal(size=(rows, columns))
    matrix[:, -1] = gap * matrix[:, -1] + (1 - gap) * matrix[:, 0]
    return matrix[:, 0] if variable.kind == "vector" else matrix


def _flatten_result(answer):
    return np.hstack(
        [np.ravel(part) for part in (answer if isinstance(answer, tuple) else [answer])]
    )


def main(count=12):
    formulas, functions, missed = Counter(), Counter(), []
    for name in CATALOGUE:
        for total, part in zip(
            (formulas, functions), (found := run_study(name, count)), strict=False
        ):
            total.update(part)
        missed += found[2]
    print("| Mutations in |", " | ".join(COLUMNS.values()), "|")
    print("|---" * (len(COLUMNS) + 1) + "|")
    for label, counter in (("Formulas", formulas), ("Generated solvers", functions)):
        counts = (counter[key] for key in COLUMNS)
        print(f"| {label} |", " | ".join(map(str, counts)), "|")
    print("".join(f"\n- Missed: {line}" for line in missed))
    print("| Sound claims | Checked | False alarms |\n|---|---|---|")
    for label, checked, failed_names in find_false_positives():
        print(f"| {label} | {checked} | {', '.join(failed_names) or 0} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
