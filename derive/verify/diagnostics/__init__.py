"""Shrinking, hints and reports for a failed case."""
