"""The canonical form of a problem, and the polynomial algebra in which it is written."""
