"""The figures of feature selection: robustness, the LASSO and the preprocessors."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from radscore.reports.figures.canvas import (
    BLUE,
    GRAY,
    LIGHT_GRAY,
    PAGE_WIDTH,
    PALETTE,
    VERMILION,
    add_legend_below,
    create_panels,
    fit_label,
    format_tick,
)
from radscore.training.result import FeatureIccs, LassoPath


def draw_icc_histograms(analyses: Sequence[FeatureIccs]) -> Figure:
    """Draw a histogram of the features' ICCs, with the threshold, for each of `analyses`."""
    figure, axes = create_panels(
        [f"{analysis.source.capitalize()}, {analysis.cases} cases" for analysis in analyses], 0.15, 0.7
    )
    for axis, analysis in zip(axes, analyses, strict=True):
        values = analysis.low if analysis.on_lower_limit else analysis.icc
        values = values[np.isfinite(values)].clip(0, 1)
        partitions = [values[values >= analysis.threshold], values[values < analysis.threshold]]
        legends = [f"{len(partitions[0])} reach {analysis.threshold:g}", f"{len(partitions[1])} do not"]
        axis.hist(partitions, bins=40, range=(0, 1), stacked=True, color=[BLUE, LIGHT_GRAY], label=legends)
        axis.axvline(analysis.threshold, color=GRAY, linewidth=0.8, linestyle=(0, (4, 2)))
        axis.set(xlim=(0, 1), ylabel="Features", xlabel="Lower 95% limit of " * analysis.on_lower_limit + analysis.form)
        axis.yaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        add_legend_below(axis, ncols=2, columnspacing=1)
    return figure


def draw_lasso_path(path: LassoPath) -> Figure:
    """Draw the cross-validation curve and the coefficient paths of `path`."""
    figure = Figure(figsize=(PAGE_WIDTH, 3.5))
    loss_axis, path_axis = figure.subplots(1, 2)
    x = np.log(path.penalties)
    loss_axis.vlines(x, path.loss - path.loss_error, path.loss + path.loss_error, color=LIGHT_GRAY, linewidth=0.7)
    loss_axis.plot(x, path.loss, "o", color=VERMILION, markersize=2.4)
    loss_axis.set_ylabel(path.measure)

    selected = path.coefficients[np.argmin(np.abs(path.penalties - path.chosen))] != 0
    for columns, colors, width in ((~selected, [LIGHT_GRAY], 0.5), (selected, PALETTE, 1.1)):
        lines = [np.c_[x, column] for column in path.coefficients.T[columns]]
        path_axis.add_collection(LineCollection(lines, colors=colors, linewidths=width))
    path_axis.autoscale_view()
    path_axis.set_ylabel("Coefficient per SD")

    tick_indices = np.unique(np.linspace(0, len(x) - 1, 7).astype(int))
    for axis, title in ((loss_axis, "a  Cross-validation"), (path_axis, "b  Coefficient paths")):
        axis.axvline(np.log(path.chosen), color="black", lw=0.8, ls=(0, (4, 2)), label=f"Chosen λ = {path.chosen:.3g}")
        one_se_penalty = path.one_standard_error
        axis.axvline(
            np.log(one_se_penalty), color=GRAY, lw=0.8, ls=(0, (1, 2)), label=f"One-SE λ = {one_se_penalty:.3g}"
        )
        axis.set_xlabel("ln λ")
        axis.set_title(title, pad=32)
        top_axis = axis.secondary_xaxis("top")
        top_axis.set_xticks(
            x[tick_indices], [str(np.count_nonzero(path.coefficients[index])) for index in tick_indices]
        )
        top_axis.set_xlabel("Features in the model")
        add_legend_below(axis, ncols=2, columnspacing=1)
    return figure


def draw_preprocessor_histograms(features: Mapping[str, Mapping[str, np.ndarray]]) -> Figure:
    """Draw a column of histograms for each of `features`, with a row for each preprocessor."""
    methods = list(next(iter(features.values())))
    figure = Figure(figsize=(0.3 + (PAGE_WIDTH - 0.3) / 3 * len(features), 0.5 + 0.8 * len(methods)))
    grid = figure.subplots(len(methods), len(features), squeeze=False)
    for axes, (feature, values_by_method) in zip(grid.T, features.items(), strict=True):
        axes[0].set_title(fit_label(feature, 30, 3), fontsize=7, fontweight="normal", loc="center")
        for axis, (method, values) in zip(axes, values_by_method.items(), strict=True):
            axis.stairs(*np.histogram(values, 20), fill=True, color=GRAY if method == "raw" else BLUE)
            axis.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
            axis.xaxis.set_major_formatter(format_tick)
            axis.yaxis.set_major_locator(MaxNLocator(2, integer=True))
    for axis, method in zip(grid[:, 0], methods, strict=True):
        axis.set_ylabel(method.title() if method in ("box-cox", "yeo-johnson") else method.capitalize(), fontsize=7.5)
    figure.align_ylabels()
    return figure
