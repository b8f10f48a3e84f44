"""The report as one self-contained web page."""

from reports.html.page import render_html

__all__ = ["render_html"]
