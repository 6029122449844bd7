"""A tree drawn as an outline, with a row for every node."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from cellwarp.pl._style import DARK, GREY, plain

INCHES_PER_LETTER = 0.075
INCHES_PER_LEVEL = 0.16
MOST_INCHES_OF_LEVELS = 2.5


@dataclass
class Outline:
    """The nodes from top to bottom, each before its children."""

    nodes: list[Hashable]
    depths: list[int]
    parent_rows: list[int | None]

    @classmethod
    def of(cls, parents: Mapping[Hashable, Hashable]) -> "Outline":
        """A node whose parent is not itself a node is a root."""
        children = defaultdict(list)
        for node, parent in parents.items():
            children[parent if parent in parents else None].append(node)
        outline = cls([], [], [])
        waiting: list[tuple[Hashable, int, int | None]] = [
            (root, 0, None) for root in reversed(children[None])
        ]
        while waiting:
            node, depth, parent_row = waiting.pop()
            waiting += [(child, depth + 1, len(outline.nodes)) for child in children[node][::-1]]
            outline.nodes.append(node)
            outline.depths.append(depth)
            outline.parent_rows.append(parent_row)
        return outline

    @property
    def indent(self) -> float:
        return min(INCHES_PER_LEVEL, MOST_INCHES_OF_LEVELS / max(*self.depths, 1))

    def inches(self, names: list[str]) -> float:
        ends = zip(self.depths, names, strict=True)
        return 0.3 + max(d * self.indent + INCHES_PER_LETTER * len(plain(n)) for d, n in ends)

    def draw(self, axes: Axes, names: list[str], font_size: float) -> None:
        inner = set(self.parent_rows)
        elbows = []
        for row, (depth, parent) in enumerate(zip(self.depths, self.parent_rows, strict=True)):
            x = depth * self.indent
            if parent is not None:
                elbows.append([(x - self.indent, parent), (x - self.indent, row), (x, row)])
            weight = "bold" if row in inner else "normal"
            axes.text(x + 0.07, row, plain(names[row]), va="center", size=font_size, weight=weight)
        axes.add_collection(LineCollection(elbows, colors=GREY, linewidths=0.8))
        places = [depth * self.indent for depth in self.depths]
        axes.scatter(places, range(len(places)), s=font_size, color=DARK, linewidths=0, zorder=3)
        axes.set(xlim=(-0.06, self.inches(names) - 0.06), ylim=(len(self.nodes) - 0.4, -0.6))
        axes.set_axis_off()
        _stripes(axes, len(self.nodes))


def _stripes(axes: Axes, rows: int) -> None:
    for row in range(0, rows, 2):
        axes.axhspan(row - 0.5, row + 0.5, color="#f3f3f3", linewidth=0, zorder=0)


def stripe_rows(axes: Axes, rows: int) -> None:
    """Leads the eye from a name to its row, in place of an axis."""
    _stripes(axes, rows)
    axes.set(yticks=[], ylim=(rows - 0.4, -0.6))
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(labelsize=8, labeltop=rows > 40)
