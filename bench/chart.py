"""The CPU figures as an SVG bar chart."""

from bench.servers import BASELINE

_COLOURS = {"rules": "#1a7f64", "cel": "#3fa186", "functions": "#6cc3a8", BASELINE: "#9a9a9a"}
_LEFT, _SCALE, _BAR = 230, 300, 16


def svg(cpu):
    parts, y = (
        ['<text x="10" y="22" font-weight="bold">Server CPU as a share of Go\'s. Shorter is better.</text>'],
        40,
    )
    for workload, (_, medians) in cpu.items():
        parts.append(f'<text x="10" y="{y + 40}">{workload}</text>')
        for server, colour in _COLOURS.items():
            share = medians[server] / medians[BASELINE]
            width = round(share * _SCALE)
            parts.append(f'<rect x="{_LEFT}" y="{y}" width="{width}" height="{_BAR}" fill="{colour}"/>')
            parts.append(f'<text x="{_LEFT + width + 6}" y="{y + 13}">{share:.2f} {server}</text>')
            y += _BAR + 2
        y += 14
    style = 'font-family="sans-serif" font-size="13"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{y}" {style}>'
    return "\n".join([head, '<rect width="100%" height="100%" fill="#fff"/>', *parts, "</svg>\n"])
