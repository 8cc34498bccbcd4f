"""From a significant locus to the likely gene: conditional tests, fine-mapping and colocalisation."""

LIKELY = 0.8
"""The probability above which a gene is named as causal."""
