"""Self-contained HTML reports and their figures.

A command describes its report as a `page.Page` and hands it to `writer.write_page`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
