import warnings
from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from motewise.report.figures import new_figure
from motewise.report.labels import label_points, short_labels


@given(st.lists(st.text("ab/#1冷", min_size=1, max_size=30), unique=True, max_size=12))
def test_labels_are_short_and_distinct(ids):
    labels = short_labels(ids)
    assert len(set(labels)) == len(ids)
    assert all(len(label) <= 14 for label in labels)


def test_labels_are_drawn_in_real_letters_and_do_not_overlap():
    ids = [f"site/hall {i}/wall/temperature" for i in range(40)] + ["冷蔵庫", "Холод", "$x_$"]
    labels, places = short_labels(ids), np.random.default_rng(0).random((43, 2))
    figure, (axes,) = new_figure(size=(5, 5))
    axes.scatter(*places.T)
    written = label_points(axes, places, labels, np.arange(43) >= 40)
    with warnings.catch_warnings(action="error"):
        figure.draw_without_rendering()
    assert written[:3] == labels[40:]
    assert "Холод" in written
    assert len(written) > 25
    boxes = [text.get_window_extent().shrunk(0.9, 0.9) for text in axes.texts]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


def test_no_name_of_a_quantity_is_drawn_as_boxes():
    figure, (axes,) = new_figure()
    axes.set(ylabel="温度 (°C)", title="\U000e0100\U0010fffd")
    with warnings.catch_warnings(action="error"):  # Matplotlib warns of each missing letter
        figure.draw_without_rendering()
    assert axes.get_ylabel().endswith(" (°C)") and axes.get_title().endswith("?")
