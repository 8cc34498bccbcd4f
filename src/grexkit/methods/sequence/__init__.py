"""Personal genomes through a sequence model: epiBrainLLM (Liu et al. 2024)."""
