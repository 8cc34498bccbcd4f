"""Self-contained HTML reports and their figures.

A command describes its report as a `page.Page` and hands it to `writer.write_page`.
"""
