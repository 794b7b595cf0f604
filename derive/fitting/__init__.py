"""Fit a model, given as text, to a table. Only nonlinear equations import SymPy."""

from derive.fitting.fits import fit
from derive.fitting.grouping import GroupFailedWarning, Groups

__all__ = ["GroupFailedWarning", "Groups", "fit"]
