"""``python -m grexkit``."""

from grexkit.cli import main

main()
