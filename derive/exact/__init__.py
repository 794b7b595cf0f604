"""Exact arithmetic: an evaluator for any expression, and the oracle, which reads the objective."""
