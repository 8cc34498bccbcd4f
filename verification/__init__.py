"""Statistical checks of grexkit on simulated data; see docs/verification.md."""
