"""Fits that are linear in their parameters."""
