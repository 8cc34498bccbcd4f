"""Figures, each drawn once with matplotlib. Importing this package's modules is slow, so reports do it late."""
