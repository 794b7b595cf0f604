"""Equations that are nonlinear in their parameters: all that depends on the form of the model."""
