"""Sphinx's settings for `make site`."""

project = html_title = "mapreduce-repro"
root_doc = "README"
extensions = ["myst_nb"]
html_theme = "furo"
html_show_copyright = html_copy_source = False
myst_enable_extensions = ["dollarmath"]
myst_dmath_allow_space = myst_dmath_allow_digits = False  # so that $0.06 is a price
myst_heading_anchors = 4
nb_execution_mode = "off"
nb_render_markdown_format = "myst"
suppress_warnings = ["myst.header", "misc.highlighting_failure"]
