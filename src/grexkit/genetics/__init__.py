"""Variants, people, genotypes and weights, and the operations that every method shares."""
