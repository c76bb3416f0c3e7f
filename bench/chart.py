"""Draws a report's starts and workloads as an SVG."""

import math
from collections.abc import Callable
from html import escape

from isolations import CONTAINER, MICROVM
from report import Report

WIDTH, LEFT, RIGHT, ROW = 760, 250, 680, 21
# The chart has its own background, since an image cannot know the page's.
STYLE = """
svg { font: 13px system-ui, -apple-system, "Segoe UI", Helvetica, Arial, sans-serif }
.card { fill: #ffffff; stroke: #d1d9e0 } text { fill: #1f2328 } line { stroke: #d1d9e0 }
.note { fill: #59636e; font-size: 12px } .strong { font-weight: 600 } .title { font-size: 15px }
.ours { fill: #0969da } .peer { fill: #9aa4af }
@media (prefers-color-scheme: dark) {
  .card { fill: #0d1117; stroke: #3d444d } text { fill: #f0f6fc } line { stroke: #3d444d }
  .note { fill: #9198a1 } .ours { fill: #4493f8 } .peer { fill: #656c76 }
}
"""
Groups = dict[str, dict[str, float]]


def _milliseconds(value: float) -> str:
    return f"{value:,.0f} ms" if value >= 100 else f"{value:.3g} ms"


def _multiple(value: float) -> str:
    return f"{value:,.0f}×" if value >= 100 else f"{value:.3g}×"


class Canvas:
    def __init__(self) -> None:
        self.shapes: list[str] = []
        self.y = 8

    def text(self, x: float, words: str, style: str = "", anchor: str = "start") -> None:
        place = f'x="{x:.1f}" y="{self.y + 15}" text-anchor="{anchor}"'
        self.shapes.append(f'<text {place} class="{style}">{escape(words.replace("`", ""))}</text>')

    def line(self, words: str, style: str) -> None:
        self.text(16, words, style)
        self.y += ROW

    def bar(self, name: str, end: float, figure: str) -> None:
        ours = name.startswith((CONTAINER, MICROVM))
        self.text(LEFT - 8, f"Sandlot {name}" if ours else name, "strong" if ours else "", "end")
        box = f'x="{LEFT}" y="{self.y + 3}" width="{end - LEFT:.1f}" height="{ROW - 6}" rx="2"'
        self.shapes.append(f'<rect {box} class="{"ours" if ours else "peer"}"/>')
        self.text(end + 6, figure, "strong" if ours else "")
        self.y += ROW

    def panel(self, title: str, note: str, groups: Groups, show: Callable[[float], str]) -> None:
        """Bars on a logarithmic axis."""
        values = [value for group in groups.values() for value in group.values()]
        if not values:
            return
        low, high = math.log10(min(values) / 2), math.log10(max(values))

        def x_of(value: float) -> float:
            return LEFT + (math.log10(value) - low) / (high - low) * (RIGHT - LEFT)

        self.y += 6
        self.line(title, "title strong")
        self.line(note, "note")
        behind, top = len(self.shapes), self.y
        for heading, group in groups.items():
            if heading:
                self.line(heading, "note strong")
            for name, value in sorted(group.items(), key=lambda item: item[1]):
                self.bar(name, x_of(value), show(value))
        for power in range(math.ceil(low), math.floor(high) + 1):
            x = x_of(10**power)
            self.shapes.insert(
                behind, f'<line x1="{x:.1f}" x2="{x:.1f}" y1="{top}" y2="{self.y}"/>'
            )
            self.text(x, show(10**power), "note", "middle")
        self.y += ROW + 6


def draw(report: Report) -> str:
    canvas = Canvas()
    note = "Medians, on a logarithmic scale. Shorter is better."
    canvas.panel(
        "Start a sandbox, and run an empty command", note, {"": report.starts}, _milliseconds
    )
    note += " MicroVMs and QEMU run smaller projects."
    canvas.panel("Time for real work, as a multiple of native", note, report.slowdowns, _multiple)
    canvas.line(report.host(), "note")
    height = canvas.y + 8
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
            f' viewBox="0 0 {WIDTH} {height}" role="img">',
            "<title>Sandlot beside its peers</title>",
            f"<style>{STYLE}</style>",
            f'<rect class="card" x=".5" y=".5" width="{WIDTH - 1}" height="{height - 1}" rx="6"/>',
            *canvas.shapes,
            "</svg>\n",
        ]
    )
