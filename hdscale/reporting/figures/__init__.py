"""The figures of a report.

A figure is made in two steps. A builder, such as `build_network`, takes a `FigureRequest` and computes a `Plot`, which
holds the numbers and texts to show. Then matplotlib draws the plot, or the page's template writes it as HTML.
This package has the sorts of plot, and the builders that several methods share.
"""
