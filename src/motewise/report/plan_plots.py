"""The map of an access plan as a figure, for pages that hold other plots."""

import numpy as np
from matplotlib.figure import Figure

from motewise.alarm.plan.result import AlarmPlan
from motewise.report.plan_picture import draw_plan_map

_DPI = 160


def plot_plan_map(plan: AlarmPlan) -> Figure:
    """Where alarms are missed, and where they go undetected, with the devices on top."""
    picture = draw_plan_map(plan)
    figure = Figure(figsize=(picture.width / _DPI, picture.height / _DPI), dpi=_DPI)
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(np.asarray(picture), interpolation="none")
    axes.set_axis_off()
    return figure
