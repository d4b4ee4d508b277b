"""Write the parts of an HTML page that stands alone. Every text that is passed in is escaped."""

import base64
import io
from collections.abc import Iterable, Mapping
from html import escape

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

GENERATOR = '<meta name="generator" content="repro report">'
PICTURE_DPI = 150
# The page may load nothing, and run nothing.
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 64rem; margin: 2rem auto;
       padding: 0 1rem; overflow-wrap: anywhere }
h1 { margin-bottom: 0 }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #ddd }
img { width: 100%; margin-top: 1rem }
.decision { border-left: 6px solid #009E73; background: #f3faf7; padding: .2rem 1.2rem }
.doubtful { border-color: #E69F00; background: #fdf7ea }
.headline { font-size: 1.35rem; font-weight: 600 }
.quiet, dt, dd + dd { color: #555; font-size: .9rem }
dl { display: flex; flex-wrap: wrap; gap: 1rem 2.5rem }
dd { margin: 0; font-size: 1.4rem; font-weight: 600 }
dd + dd { font-weight: normal }
.scrolls { overflow-x: auto }
table { border-collapse: collapse; font-size: .9rem; overflow-wrap: normal }
th, td { padding: .3rem .7rem; text-align: right; border-bottom: 1px solid #e4e4e4 }
td { white-space: nowrap }
@media print { img, table, .decision { break-inside: avoid } h2, h3 { break-after: avoid } }
"""


def page(title: str, parts: Iterable[str]) -> str:
    """Put parts, which the other functions have made, into a whole page."""
    head = [
        '<meta charset="utf-8">',
        GENERATOR,
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        element("title", title),
        f"<style>{STYLE}</style>",
    ]
    lines = ["<!DOCTYPE html>", '<html lang="en">', "<head>", *head, "</head>", "<body>", *parts, "</body>"]
    return "\n".join([*lines, "</html>", ""])


def element(tag: str, text: str, style: str = "") -> str:
    """Write an element that holds plain text. `style` names classes of STYLE."""
    return group(tag, [escape(text, quote=False)], style)


def group(tag: str, parts: Iterable[str], style: str = "") -> str:
    """Write an element that holds other parts."""
    attribute = f' class="{style}"' if style else ""
    return f"<{tag}{attribute}>{''.join(parts)}</{tag}>"


def bullets(texts: Iterable[str]) -> str:
    """Write a list."""
    return group("ul", [element("li", text) for text in texts])


def key_figures(figures: Mapping[str, tuple[str, str]]) -> str:
    """Write figures side by side. Each has a label, a value in large type, and a remark."""
    items = []
    for label, (value, remark) in figures.items():
        items.append(group("div", [element("dt", label), element("dd", value), element("dd", remark)]))
    return group("dl", items)


def table(texts: pd.DataFrame) -> str:
    """Write a table of texts, without its index."""
    rows = [group("tr", [element("th", str(name)) for name in texts.columns])]
    rows += [group("tr", [element("td", str(cell)) for cell in row]) for row in texts.to_numpy()]
    return group("div", [group("table", rows)], "scrolls")


def picture(figure: Figure) -> str:
    """Embed a figure, with its title as the text for those who cannot see it. The figure is then closed."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=PICTURE_DPI)
    plt.close(figure)
    title = figure.get_suptitle().replace(r"\$", "$")
    return f'<img alt="{escape(title)}" src="data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}">'
