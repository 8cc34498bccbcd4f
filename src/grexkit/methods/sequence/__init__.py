"""Personal genomes through a sequence model: epiBrainLLM (Liu et al. 2024). Only ``enformer`` and ``toy_model`` import torch."""
