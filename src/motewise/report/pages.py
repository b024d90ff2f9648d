"""Self-contained HTML pages. Templates extend `page.html`, and all text is escaped."""

import base64
import io
import re
from inspect import getmembers, isfunction
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from motewise._runtime import formatting
from motewise.readings.times import moment

_SHORT_CELL = 28


def data_uri(figure: Any) -> str:
    """A Matplotlib figure as a PNG that a page can hold inline."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return png_uri(buffer.getvalue())


def png_uri(content: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(content).decode()}"


def wordy_columns(frame: pd.DataFrame) -> list[bool]:
    """Which columns hold text so long that it should wrap."""
    return [
        column.dtype.kind == "O" and column.astype(str).str.len().max() > _SHORT_CELL
        for _, column in frame.items()
    ]


def flags(text: str) -> Markup:
    """Text with options, such as `(--reach)`, and whatever is in backticks, set as code."""
    marked = re.sub(r"\((--[a-z-]+)\)", r'(<code class="flag">\1</code>)', str(escape(text)))
    return Markup(re.sub(r"`(.+?)`", r"<code>\1</code>", marked))


def paragraphs(text: str) -> list[str]:
    """What a template of plain text has between its blank lines, each on one line."""
    return [" ".join(part.split()) for part in text.split("\n\n") if part.strip()]


def render_page(template: str, **values: Any) -> str:
    """Fill one of `report/templates`."""
    return _TEMPLATES.get_template(template).render(values)


_TEMPLATES = Environment(
    loader=PackageLoader("motewise.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_FILTERS: Any = data_uri, flags, moment, wordy_columns
_TEMPLATES.filters |= dict(getmembers(formatting, isfunction), cell=formatting.cell_text)
_TEMPLATES.filters |= {each.__name__: each for each in _FILTERS}
