"""Polygenic scores from summary statistics, and what is done with the scores."""
