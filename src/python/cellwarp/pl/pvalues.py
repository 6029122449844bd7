"""Plots for any table of tests."""

import numpy as np
from matplotlib.figure import Figure

from cellwarp._results import Results
from cellwarp.pl._style import BLUE, GREY, NothingToPlot, dots, new_axes


def qq(results: Results, table: str = "genes", column: str = "log10_pval") -> Figure:
    """The p-values against uniform ones. Without any effect they lie on the grey line.

    `column` holds their logarithms.
    """
    logs = results[table].get(column) if table in results else None
    if logs is None or not np.isfinite(logs).any():
        raise NothingToPlot(f"the results have no `{column}` in a table `{table}`")
    observed = -np.sort(logs[np.isfinite(logs)].to_numpy())
    expected = -np.log10((np.arange(len(observed)) + 0.5) / len(observed))

    figure, axes = new_axes(4.4, 3.8)
    line = np.linspace(0, expected[0], 50)
    axes.plot(line, line, color=GREY, linewidth=1, zorder=0)
    dots(axes, np.column_stack([expected, observed]), color=BLUE)
    if observed[0] > 30:
        # Strong effects would otherwise flatten the part that shows the calibration.
        axes.set_yscale("symlog", linthresh=10, linscale=1.5)
        ticks = [0, 5, *(10**power for power in range(1, int(np.log10(observed[0])) + 1))]
        axes.set_yticks(ticks, [str(tick) for tick in ticks])
        axes.set_ylim(-0.5, 1.5 * observed[0])
    axes.set(xlabel=r"Expected $-\log_{10} p$", ylabel=r"Observed $-\log_{10} p$")
    return figure
