"""Traits imputed from a GWAS or from family history."""
