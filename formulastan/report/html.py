"""What a notebook shows of a model and of a fit. All of the user's text is escaped."""

from html import escape

import pandas as pd

from formulastan.report.text import MOST_ROWS

LEFT = 'style="text-align: left; white-space: pre-line"'


def highlighted(code: str) -> str:
    from pygments import formatters, highlight, lexers

    formatter = formatters.HtmlFormatter(noclasses=True)
    return str(highlight(code, lexers.get_lexer_by_name("stan"), formatter))


def html_page(facts: dict[str, str], table: pd.DataFrame, closing: list[str], code: str) -> str:
    rows = "".join(
        f"<tr><th {LEFT}>{escape(k)}</th><td {LEFT}>{escape(v)}</td></tr>" for k, v in facts.items()
    )
    paragraphs = "".join(f'<p style="white-space: pre-line">{escape(text)}</p>' for text in closing)
    # The classes keep Jupyter from reading dollar signs as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><table>{rows}</table>'
        f"{table.to_html(max_rows=MOST_ROWS, border=0)}{paragraphs}"
        f"<details><summary>Stan program</summary>{highlighted(code)}</details></div>"
    )
