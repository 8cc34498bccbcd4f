"""Gene sets within strata of polygenic risk: GRPa-PRS (Li et al. 2025)."""
