"""Derivation rules, one identity a file. A rule adds steps through a `DerivationBuilder`."""
