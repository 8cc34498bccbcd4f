"""From genotypes to the genes and proteins behind a trait.

Each command is a function of the same name. Names are imported on first use, so that ``grexkit --help`` is instant;
``__init__.pyi`` says where each one lives.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
