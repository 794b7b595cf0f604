"""SymPy node types, scalar functions and their derivatives."""
