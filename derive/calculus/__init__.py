"""Derivations: the builder, the rules that add steps, and the verification of each step."""
