"""Sphinx's settings for `make site`."""

from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator

project = "mapreduce-repro"
root_doc = "README"
extensions = ["myst_nb"]
suppress_warnings = ["myst.header", "misc.highlighting_failure"]

html_title = project
html_theme = "furo"
html_show_copyright = False
html_copy_source = False
html_math_renderer = "mathml"
html_static_path = ["_static"]
html_css_files = ["site.css"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
# These two make $0.06 a price, and not the start of a formula.
myst_dmath_allow_space = False
myst_dmath_allow_digits = False

nb_execution_mode = "off"  # the notebooks are executed before Sphinx starts
nb_render_markdown_format = "myst"


def write_mathml(page: HTML5Translator, node: nodes.Element) -> None:
    """Write one formula to the page, as MathML."""
    is_block = isinstance(node, nodes.math_block)
    page.body.append(tex2mathml(node.astext(), as_block=is_block))
    raise nodes.SkipNode


def mark_verdicts(app: Sphinx, page: nodes.document) -> None:
    """Give each table of verdicts, and its cells that hold one, a class for site.css."""
    for table in page.findall(nodes.table):
        header, *rows = table.findall(nodes.row)
        names = [cell.astext() for cell in header.children]
        if "Verdict" in names:
            table["classes"].append("verdicts")
            for row in rows:
                row[names.index("Verdict")]["classes"].append("verdict")


def setup(app: Sphinx) -> None:
    """Add the steps above. Browsers draw MathML by themselves, so the pages need no network."""
    app.connect("doctree-read", mark_verdicts)
    app.add_html_math_renderer(
        "mathml", inline_renderers=(write_mathml, None), block_renderers=(write_mathml, None)
    )
