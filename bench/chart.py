"""Speed-ups as bars on a logarithmic axis, in SVG."""

import math
from html import escape

from measure import Row

WIDTH, LINE, LEFT, PER_DOUBLING = 760, 19, 300, 52
TICKS = 0.5, 1, 2, 5, 10, 20, 50, 100


def place(ratio: float) -> float:
    return round(LEFT + PER_DOUBLING * math.log2(ratio), 1)


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(words)}</text>'


def bar(row: Row, y: int) -> str:
    left, right = sorted((LEFT, place(row.ratio)))
    colour = "#2a78b8" if row.ratio >= 1 else "#c8553d"
    return (
        text(16, y, row.title)
        + f'<rect x="{left}" y="{y - 11}" width="{right - left:.1f}" height="13" fill="{colour}"/>'
        + text(right + 5, y, f"{row.ratio:.1f}\N{MULTIPLICATION SIGN}")
    )


def draw(groups: dict[str, list[Row]]) -> str:
    shapes, y = [], 0
    for title, rows in groups.items():
        top = (y := y + 2 * LINE) + 6
        shapes.append(text(16, y, title, 'font-weight="bold"'))
        for tick in TICKS:
            grey = "#555" if tick == 1 else "#ddd"
            shapes.append(f'<path d="M{place(tick)} {top}v{LINE * len(rows)}" stroke="{grey}"/>')
        for row in sorted(rows, key=lambda row: -row.ratio):
            shapes.append(bar(row, y := y + LINE))
    y += LINE + 4
    shapes += [text(place(tick), y, f"{tick:g}", 'text-anchor="middle"') for tick in TICKS]
    shapes.append(text(16, y, "Times as fast as the peer", 'font-style="italic"'))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + LINE}" '
        'font-family="sans-serif" font-size="13">\n'
        '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(shapes) + "\n</svg>\n"
    )
