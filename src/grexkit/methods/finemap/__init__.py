"""From a significant locus to the likely gene: conditional tests, fine-mapping and colocalisation."""
