"""Self-contained HTML pages. Templates extend `page.html`, and all text is escaped."""

import base64
import io
import re
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from motewise._runtime.formatting import (
    cell_text,
    counted,
    duration,
    joined,
    number,
    percent,
    with_unit,
)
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
    texts = (column for _, column in frame.items())
    return [
        column.dtype.kind == "O" and column.astype(str).str.len().max() > _SHORT_CELL
        for column in texts
    ]


def flags(text: str) -> Markup:
    """Text in which a command's options, such as `(--reach)`, are set as code."""
    marked = re.sub(r"\((--[a-z-]+)\)", r'(<code class="flag">\1</code>)', str(escape(text)))
    return Markup(marked)


def paragraphs(text: str) -> list[str]:
    """What a template of plain text has between its blank lines, each on one line."""
    return [" ".join(part.split()) for part in text.split("\n\n") if part.strip()]


def render_page(template: str, **values: Any) -> str:
    """Fill one of `report/templates`."""
    environment = Environment(
        loader=PackageLoader("motewise.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    named: Any = counted, data_uri, duration, flags, joined, moment, number, percent, with_unit
    environment.filters |= {function.__name__: function for function in named}
    environment.filters.update(cell=cell_text, wordy_columns=wordy_columns)
    return environment.get_template(template).render(**values)
