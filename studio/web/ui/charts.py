"""Line charts, as SVG nodes. Positions are percentages, so a chart fits any width while its text keeps its size."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from turnwise.studio.formatting import percent
from turnwise.studio.web.ui.nodes import Node, card, node, note

# Under this many dialogs or cases, a figure moves by ten points or so from chance alone.
FEW = 20
# The colours that assets/web/styles/metrics.css defines.
LINE_STYLES = 6
MOST_TICKS = 5


@dataclass(frozen=True)
class Dot:
    """A point on a chart. Its area grows with `support`, the cases behind it, and it is hollow while those are few."""

    x: float
    y: float
    tooltip: str
    support: int | None = None
    interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class Axis:
    """A chart's axis. It spans the data and the values in `includes`. With no `write` it has no ticks."""

    title: str = ""
    write: Callable[[float], str] | None = None
    includes: tuple[float, ...] = ()
    least_step: float = 0.0


def count_axis(title: str = "") -> Axis:
    return Axis(title, "{:,.0f}".format, includes=(0,), least_step=1)


def share_axis(title: str = "") -> Axis:
    return Axis(title, percent, includes=(0, 1))


def chart(
    name: str,
    title: str,
    caption: Node,
    lines: Mapping[str, Sequence[Dot]],
    *,
    x: Axis,
    y: Axis,
    advice: str,
    diagonal: bool = False,
) -> Node:
    """A card with a line for each name in `lines`, or with `advice` until there is a point."""
    dots = [dot for line in lines.values() for dot in line]
    if not dots:
        return card(title, note(advice))
    across = _Scale(x, [dot.x for dot in dots])
    down = _Scale(y, [value for dot in dots for value in dot.interval or (dot.y,)], flipped=True)
    parts = [node("line", x1="0", x2="100%", y1=down.at(tick), y2=down.at(tick), style="grid") for tick in down.ticks]
    parts += [node("text", text, x="-8", y=down.at(tick), style="y-tick") for tick, text in down.ticks.items()]
    parts += [node("text", text, x=across.at(tick), y="100%", dy="20") for tick, text in across.ticks.items()]
    parts.append(node("text", x.title, x="50%", y="100%", dy="38"))
    if diagonal:
        parts.append(node("line", x1="0", y1="100%", x2="100%", y2="0", style="diagonal"))
    drawn = [(label, line, f"line-{n % LINE_STYLES}") for n, (label, line) in enumerate(lines.items()) if line]
    parts += [node("g", *_line(line, across, down), style=style) for _, line, style in drawn]
    keys = [node("span", label, style=style) for label, _, style in drawn if label]
    plot = node("svg", *parts, id=f"tw-{name}-plot", role="group", aria_label=title)
    return card(title, caption, node("div", plot, style="chart"), node("p", *keys, style="legend") if keys else None)


class _Scale:
    """From values to percentages of the plot, between round ticks."""

    def __init__(self, axis: Axis, values: Sequence[float], *, flipped: bool = False) -> None:
        low, high = min((*values, *axis.includes)), max((*values, *axis.includes))
        high += low == high
        self.ticks: dict[float, str] = {}
        if axis.write:
            rough = max((high - low) / MOST_TICKS, axis.least_step)
            power = 10 ** math.floor(math.log10(rough))
            step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
            first, last = math.floor(low / step), math.ceil(high / step)
            self.ticks = {n * step: axis.write(n * step) for n in range(first, last + 1)}
            low, high = first * step, last * step
        self._start, self._end = (high, low) if flipped else (low, high)

    def place(self, value: float) -> float:
        return round(100 * abs(value - self._start) / abs(self._end - self._start), 1)

    def at(self, value: float) -> str:
        return f"{self.place(value)}%"


def _line(dots: Sequence[Dot], across: _Scale, down: _Scale) -> list[Node]:
    # A polyline takes no percentages, so it gets a stretched frame of its own.
    path = node("polyline", points=" ".join(f"{across.place(dot.x)},{down.place(dot.y)}" for dot in dots))
    parts = [node("svg", path, viewBox="0 0 100 100", preserveAspectRatio="none")]
    for dot in dots:
        x = across.at(dot.x)
        if dot.interval:
            low, high = map(down.at, dot.interval)
            parts.append(node("line", x1=x, x2=x, y1=low, y2=high, style="interval"))
        radius = 2.5 if dot.support is None else min(2 + math.sqrt(dot.support) / 3, 6)
        style = "dot few" if dot.support is not None and dot.support < FEW else "dot"
        parts.append(
            node("circle", node("title", dot.tooltip), cx=x, cy=down.at(dot.y), r=f"{radius:.1f}", style=style)
        )
    return parts
