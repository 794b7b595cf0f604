"""The result type of every fit: the estimate, and the statistics that follow from it."""
