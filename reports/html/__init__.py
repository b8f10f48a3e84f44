"""A report as one self-contained web page."""

from reports.html.page import render_comparison, render_html, render_score

__all__ = ["render_comparison", "render_html", "render_score"]
