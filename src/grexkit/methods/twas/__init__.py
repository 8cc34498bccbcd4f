"""Transcriptome- and proteome-wide association: a model per gene, then tests of its prediction."""
