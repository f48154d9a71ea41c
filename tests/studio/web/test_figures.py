import pytest

from turnwise.engine.evaluation.labels import Edits
from turnwise.studio.services import metrics
from turnwise.studio.web.ui.charts import Axis, Dot, chart, count_axis, share_axis
from turnwise.studio.web.ui.nodes import note


def test_accepted_unchanged_forgets_dialogs_older_than_its_window():
    edits = [Edits(state=2, blank_state=2)] * 5 + [Edits(blank_state=2)] * metrics.ACCEPTANCE_WINDOW
    curve = metrics.acceptance_curve(edits, most=40)
    assert [(curve[end].share, curve[end].dialogs) for end in (1, 10, 25)] == [(0, 1), (0.5, 10), (1, 20)]
    assert list(metrics.acceptance_curve(edits, most=3)) == [7, 16, 25]


def test_dialogs_that_needed_no_label_give_no_point():
    assert metrics.acceptance_curve([Edits()], most=40) == {}


def drawn(dots, tag, x, y):
    def walk(node):
        if isinstance(node, dict):
            yield from [node["attributes"]] * (node["tag"] == tag)
            for child in node["children"]:
                yield from walk(child)

    return list(walk(chart("plot", "Plot", note(""), {"": dots}, x=x, y=y, advice="")))


def test_a_point_on_four_dialogs_is_small_and_hollow_beside_one_on_forty():
    dots = [Dot(10, 0.75, "", 4, (0.5, 1)), Dot(50, 0.75, "", 40, (0.7, 0.8))]
    few, many = drawn(dots, "circle", count_axis(), share_axis())
    assert (few["cx"], few["cy"], many["cx"]) == ("20.0%", "25.0%", "100.0%")
    assert float(few["r"]) < float(many["r"]) and ("tw-few" in few["class"], "tw-few" in many["class"]) == (True, False)
    bars = [line for line in drawn(dots, "line", count_axis(), share_axis()) if line["class"] == "tw-interval"]
    assert [(bar["y1"], bar["y2"]) for bar in bars] == [("50.0%", "0.0%"), ("30.0%", "20.0%")]


@pytest.mark.parametrize("values", [[0], [-7.5, 0.2], [1e-9], [3, 123_456]])
def test_every_point_lies_within_its_chart(values):
    for axis in (count_axis(), share_axis(), Axis(), Axis(write=str)):
        circles = drawn([Dot(value, value, "") for value in values], "circle", axis, axis)
        assert [0 <= float(each[key][:-1]) <= 100 for each in circles for key in ("cx", "cy")] == [True, True] * len(
            values
        )
