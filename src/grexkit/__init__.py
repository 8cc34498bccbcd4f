"""From genotypes to the genes and proteins behind a trait."""
