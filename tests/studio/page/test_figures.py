from turnwise.engine.evaluation.labels import Edits
from turnwise.storage.runs import Point
from turnwise.studio.page import figures


def test_accepted_unchanged_forgets_dialogs_older_than_its_window():
    edits = [Edits(state=2, blank_state=2)] * 5 + [Edits(blank_state=2)] * figures.WINDOW
    curve = figures.acceptance_curve(edits)["accepted"].tolist()
    assert (curve[0], curve[9], curve[-1]) == (0, 0.5, 1)


def test_dialogs_that_needed_no_label_give_no_point():
    assert figures.acceptance_curve([Edits()]).empty


def test_a_learning_curve_keeps_the_latest_figure_for_each_number_of_labels():
    points = [Point(1, "", value, 0, labeled, 7, "") for labeled, value in ((20, 0.5), (10, 0.2), (20, 0.6))]
    assert figures.learning_curves({"vls": points}).values.tolist() == [["q_φ", 10, 0.2, 7], ["q_φ", 20, 0.6, 7]]
