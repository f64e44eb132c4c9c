"""Draws a table of times as an SVG bar chart: a group of bars for each row, a colour for each column."""

from html import escape

COLOURS = ("#0b62d6", "#6fb1ff", "#d98324", "#8a8f98")
WIDTH, MARGIN, LABELS, LONGEST = 820, 16, 230, 510
BAR, GAP, TOP = 15, 14, 76


def bar_chart(title, rows):
    columns = list(next(iter(rows.values())))
    colours = dict(zip(columns, COLOURS, strict=True))
    scale = LONGEST / max(time for row in rows.values() for time in row.values())
    shapes = [_text(MARGIN, 26, f"{title} (shorter is better)", 'font-size="15" font-weight="bold"')]

    x = MARGIN
    for column in columns:
        shapes += [_bar(x, 41, BAR - 2, colours[column]), _text(x + BAR + 4, 52, column)]
        x += 44 + 7 * len(column)

    y = TOP
    for name, row in rows.items():
        shapes.append(_text(LABELS - 10, y + BAR * len(row) / 2 + 3, name, 'text-anchor="end"'))
        for column, time in row.items():
            shapes.append(_bar(LABELS, y, time * scale, colours[column]))
            shapes.append(_text(LABELS + time * scale + 5, y + BAR - 4, f"{time:,.0f}", 'font-size="11"'))
            y += BAR
        y += GAP

    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" viewBox="0 0 {WIDTH} {y}" '
            'role="img" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#1f2328">',
            f"<title>{escape(title)}</title>",
            '<rect width="100%" height="100%" fill="#ffffff"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _bar(x, y, width, colour):
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{BAR - 2}" fill="{colour}"/>'


def _text(x, y, text, attributes=""):
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(text)}</text>'
