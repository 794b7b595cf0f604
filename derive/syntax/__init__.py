"""Text to a syntax tree, without importing SymPy."""
