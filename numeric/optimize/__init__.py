"""Least-squares problems over one parameter vector, and the solvers that minimise them."""
