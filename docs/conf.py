"""Sphinx's settings for `make site`."""

from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator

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
html_math_renderer = "mathml"


def setup(app: Sphinx) -> None:
    """Browsers draw MathML by themselves, so the pages need no network."""

    def visit(page: HTML5Translator, node: nodes.Element) -> None:
        page.body.append(tex2mathml(node.astext(), as_block=isinstance(node, nodes.math_block)))
        raise nodes.SkipNode

    app.add_html_math_renderer("mathml", (visit, None), (visit, None))
