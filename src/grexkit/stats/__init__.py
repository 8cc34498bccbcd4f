"""Regression, p-values and cross-validation. Nothing here knows genetics."""
