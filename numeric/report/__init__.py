"""The displays of a fit. Only `canvas`, `plots` and `page` import Matplotlib."""
