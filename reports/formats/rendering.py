"""Dispatch a report to its format's writer, and render Markdown and HTML with text escaped."""

import html
import re
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import quote

from stepaway.engine.errors import InputError
from stepaway.engine.text import sanitise_line
from stepaway.reports.document import Command, Heading, ImageBlock, Report, Table
lazy from stepaway.reports.formats.latex import to_latex
lazy from stepaway.reports.formats.records import to_csv, to_json
lazy from stepaway.reports.formats.terminal import to_lines

FORMAT_BY_SUFFIX = {
    ".txt": "table",
    ".json": "json",
    ".csv": "csv",
    ".md": "markdown",
    ".tex": "latex",
}
PLAIN_TEXT_WIDTH = 100


def render_report(report: Report, format: str) -> str:
    """Return `report` as text in `format`, which is a value of `FORMAT_BY_SUFFIX`."""
    return "".join(render_chunks(report, format))


def render_chunks(report: Report, format: str) -> Iterator[str]:
    """Return the text of `report` in chunks. Only the writer for `format` is imported."""
    if format == "table":
        return (f"{line.plain}\n" for line in to_lines(report, PLAIN_TEXT_WIDTH))
    if format == "json":
        return to_json(report)
    if format == "csv":
        return to_csv(report)
    if format == "latex":
        return to_latex(report)
    if format == "markdown":
        return iter([to_markdown(report)])
    allowed_formats = ", ".join(FORMAT_BY_SUFFIX.values())
    raise InputError(f"format must be one of {allowed_formats}; got {format!r}.")


@lru_cache(10_000)
def escape_markdown(text: str) -> str:
    """Return `text` as one line, with inline markup and any leading list marker escaped."""
    text = re.sub(r"[\\`*\[\]<>|#~&$]|(?<!\w)_|_(?!\w)|__|://", _escape_match, sanitise_line(text))
    return re.sub(r"^\s*(\d*)([-+=]|(?<=\d)[.)])(?=\s|$|[-=])", r"\1\\\2", text).strip()


def to_markdown(report: Report, heading_level: int = 1) -> str:
    """Return `report` as Markdown, with its title at `heading_level` and headings one deeper."""
    parts = [f"{'#' * heading_level} {escape_markdown(report.title)}"] if report.title else []
    for block in report.blocks:
        if isinstance(block, Table):
            if block.title.strip():
                parts.append(f"**{escape_markdown(block.title)}**")
            delimiters = [
                "---" if i < block.label_column_count else "---:" for i in range(len(block.headers))
            ]
            headers, *body = ([*map(escape_markdown, row)] for row in (block.headers, *block.rows))
            parts.append(
                "\n".join(f"| {' | '.join(row)} |" for row in (headers, delimiters, *body))
            )
        elif isinstance(block, Heading):
            parts.append(f"{'#' * (heading_level + 1)} {escape_markdown(block.text)}")
        elif isinstance(block, Command):
            parts.append(f"    {sanitise_line(block.text)}")
        elif isinstance(block, ImageBlock):
            parts.append(f"![{escape_markdown(block.title)}]({quote(block.file_name)})")
        else:
            parts.append(escape_markdown(block))
    return "\n\n".join(parts) + "\n"


def to_html(report: Report) -> str:
    """Return `report` as an HTML fragment for notebooks."""
    parts = [_render_element("h4", report.title)]
    for block in report.blocks:
        if isinstance(block, Table):
            rows = ["".join(_render_element("th", header) for header in block.headers)]
            rows += ["".join(_render_element("td", cell) for cell in row) for row in block.rows]
            body = "".join(f"<tr>{row}</tr>" for row in rows)
            parts.append(f"<table>{_render_element('caption', block.title)}{body}</table>")
        elif isinstance(block, ImageBlock):
            parts.append(f'<img src="{quote(block.file_name)}" alt="{html.escape(block.title)}">')
        elif isinstance(block, str):
            parts.append(_render_element("p", block))
        else:
            parts.append(_render_element("h5" if isinstance(block, Heading) else "pre", block.text))
    # These classes stop MathJax from reading a pair of dollar signs as mathematics.
    return '<div class="tex2jax_ignore mathjax_ignore">' + "\n".join(parts) + "</div>"


def _render_element(tag: str, text: str) -> str:
    return f"<{tag}>{html.escape(text)}</{tag}>"


def _escape_match(match: re.Match[str]) -> str:
    return "".join(f"\\{character}" for character in match[0])
