"""Render a report as a LaTeX fragment for `\\input`. Only images need a package, graphicx."""

import math
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache

from stepaway.engine.text import sanitise_line
from stepaway.reports.document import Command, Heading, ImageBlock, Report, Table
from stepaway.reports.formats.column_layout import compute_column_widths, split_column_groups

# A plain tabular cannot break across pages, so tables are split to fit the article class's page.
_PAGE_WIDTH_CHARACTERS = 70
_PAGE_HEIGHT_LINES = 36
_POINTS_PER_CHARACTER = 4.6
_MATH_SYMBOLS = (
    {"<": "<", ">": ">", "±": r"\pm", "×": r"\times", "≥": r"\geq", "≤": r"\leq", "≠": r"\neq"}
    | {"≈": r"\approx", "·": r"\cdot", "−": "-", "∞": r"\infty", "√": r"\surd", "µ": r"\mu"}
    | {"→": r"\to", "←": r"\leftarrow", "↑": r"\uparrow", "↓": r"\downarrow", "′": "{}'"}
    | {"●": r"\bullet", "○": r"\circ", "◆": r"\diamondsuit", "◐": r"\odot", "°": r"{}^\circ"}
    | {"▶": r"\triangleright", "✓": r"\surd", "✗": r"\times"}
)
_CHARACTER_ESCAPES = (
    {special: "\\" + special for special in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", "|": r"\textbar{}", '"': "''", "`": r"\`{}"}
    | {"–": "--", "—": "---", "━": "---", "…": r"\ldots{}", "■": r"\rule{1ex}{1ex}"}
    | {"‘": "`", "’": "'", "“": "``", "”": "''", "²": "$^2$", "³": "$^3$"}
    | {symbol: f"${code}$" for symbol, code in _MATH_SYMBOLS.items()}
)
_GREEK_AS_LATIN = dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True))
# Any other character is typeset if the document supports it, and otherwise shown as its code point.
_UNICODE_FALLBACK_MACRO = (
    r"\providecommand{\stepawaychar}[2]{\ifdefined\Umathchar#1\else"
    r"\ifcsname u8:\detokenize{#1}\endcsname#1\else{[U+#2]}\fi\fi}"
)


def to_latex(report: Report) -> Iterator[str]:
    """Yield the report's title and blocks as a LaTeX fragment."""
    parts = [rf"\section*{{{escape_latex(report.title)}}}"] if report.title else []
    for block in report.blocks:
        if isinstance(block, Table):
            parts += _render_table(block)
        elif isinstance(block, Heading):
            parts.append(rf"\subsection*{{{escape_latex(block.text)}}}")
        elif isinstance(block, Command):
            parts.append(rf"{{\raggedright\ttfamily\small {escape_latex(block.text)}\par}}")
        elif isinstance(block, ImageBlock):
            parts.append(rf"\noindent\includegraphics[width=\linewidth]{{{block.file_name}}}")
        else:
            parts.append(escape_latex(block))
    if any(r"\stepawaychar" in part for part in parts):
        parts.insert(0, _UNICODE_FALLBACK_MACRO)
    yield "\n\n".join(parts) + "\n"


def escape_latex(text: str) -> str:
    """Return LaTeX source that typesets `text` literally, as one line."""
    # TeX would set "--" as a dash, so an empty group separates the hyphens.
    parts = unicodedata.normalize("NFC", sanitise_line(text)).split("--")
    return "-{}-".join("".join(map(_escape_character, part)) for part in parts)


@cache
def _escape_character(character: str) -> str:
    if character in _CHARACTER_ESCAPES or character.isascii():
        return _CHARACTER_ESCAPES.get(character, character)
    if "Α" <= character <= "Ω" or "α" <= character <= "ω":
        name = unicodedata.name(character, "SIGMA").split()[-1].replace("LAMDA", "LAMBDA")
        command = name.lower() if character.islower() else name.title()
        return _GREEK_AS_LATIN.get(character, f"$\\{command}$")
    macro_call = rf"\stepawaychar{{{character}}}{{{ord(character):04X}}}"
    has_ascii_base = unicodedata.normalize("NFD", character)[0].isascii()
    if has_ascii_base and "OGONEK" not in unicodedata.name(character):
        return macro_call
    # The default font encoding lacks some Latin letters and quotation marks that T1 has.
    if ord(character) < 0x370 or character in "‚„‹›":
        return rf"{{\ifdefined\Umathchar\else\fontencoding{{T1}}\selectfont\fi{macro_call}}}"
    return macro_call


def _render_table(table: Table) -> Iterator[str]:
    """Yield a tabular environment for each group of columns and each page of rows."""
    label_count = table.label_column_count
    widths = compute_column_widths(
        table.headers, table.rows, label_count, _PAGE_WIDTH_CHARACTERS, _PAGE_WIDTH_CHARACTERS // 2
    )
    title = rf"\textbf{{{escape_latex(table.title)}}}"
    title_suffix = ""
    for column_indices in split_column_groups(widths, label_count, _PAGE_WIDTH_CHARACTERS):
        alignments = "".join("l" if i < label_count else "r" for i in column_indices)
        for page in _paginate_rows(table.rows, widths):
            lines = [r"\begin{center}\footnotesize\setlength{\tabcolsep}{4pt}"]
            if table.title:
                lines.append(rf"{title}{title_suffix}\par\nobreak\smallskip")
            lines.append(rf"\begin{{tabular}}{{{alignments}}}")
            for rows, vertical_alignment in (([table.headers], "b"), (page, "t")):
                lines.append(r"\hline")
                for row in rows:
                    cells = (
                        _render_cell(row[i], widths[i], i < label_count, vertical_alignment)
                        for i in column_indices
                    )
                    lines.append(" & ".join(cells) + r" \\")
            yield "\n".join([*lines, r"\hline", r"\end{tabular}", r"\end{center}"])
            title_suffix = " (continued)"


def _render_cell(text: str, width: int, is_label: bool, vertical_alignment: str) -> str:
    """Return the escaped `text`, in a parbox if it is longer than `width` characters."""
    if len(text) <= width:
        return escape_latex(text)
    justification = r"\raggedright" if is_label else r"\raggedleft"
    return (
        rf"\parbox[{vertical_alignment}]{{{width * _POINTS_PER_CHARACTER:.0f}pt}}"
        rf"{{{justification} {escape_latex(text)}\strut}}"
    )


def _paginate_rows(
    rows: Sequence[Sequence[str]], widths: Sequence[int]
) -> Iterator[list[Sequence[str]]]:
    """Yield `rows` in pages of at most `_PAGE_HEIGHT_LINES` lines, counting wrapped cells."""
    page: list[Sequence[str]] = []
    page_height = 0
    for row in rows:
        row_height = max(
            math.ceil(len(cell) / max(width, 1)) for cell, width in zip(row, widths, strict=True)
        )
        if page and page_height + row_height > _PAGE_HEIGHT_LINES:
            yield page
            page = []
            page_height = 0
        page.append(row)
        page_height += max(row_height, 1)
    yield page
