"""Semantic analysis of problems and models: symbols, kinds, shapes and ambiguity checks."""
