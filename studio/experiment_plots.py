"""The picture that `experiment` writes."""

import io
from itertools import cycle

from matplotlib.figure import Figure

from turnwise.engine.experiment.results import Results

PANELS = {"combined": "Combined", "bleu": "BLEU", "edits_saved": "edits saved by q_φ"}
MARKERS = "os^Dv<>P"
# Of the gap between two numbers of labels, how much the methods are spread over, so that their bars do not overlap.
SPREAD = 0.3


def figures_by_labels(found: Results) -> bytes:
    """Each method's figures against the dialogs labeled, as a PNG. A bar is a 95% interval over the test dialogs."""
    names = [name for name in PANELS if name in found.rows[0].figures]
    shares = dict(sorted((row.labeled, row.labeled / (row.labeled + row.unlabeled)) for row in found.rows))
    methods = list(dict.fromkeys(row.method for row in found.rows))
    figure = Figure(figsize=(1.5 + 3.6 * len(names), 3.8), layout="constrained")
    panels = figure.subplots(1, len(names), squeeze=False)[0]
    for axes, name in zip(panels, names, strict=True):
        for (number, method), marker in zip(enumerate(methods), cycle(MARKERS)):
            rows = sorted((row for row in found.rows if row.method == method), key=lambda row: row.labeled)
            offset = SPREAD * ((number + 0.5) / len(methods) - 0.5)
            places = [list(shares).index(row.labeled) + offset for row in rows]
            estimates = [row.figures[name] for row in rows]
            [line] = axes.plot(places, [each.value for each in estimates], marker=marker, markersize=5, label=method)
            lows, highs = [each.low for each in estimates], [each.high for each in estimates]
            axes.vlines(places, lows, highs, color=line.get_color(), alpha=0.5)
        axes.set_xticks(range(len(shares)), [f"{labeled:,}\n{share:.0%}" for labeled, share in shares.items()])
        axes.set(xlabel="dialogs labeled", xlim=(-0.5, len(shares) - 0.5), title=PANELS[name])
        axes.grid(axis="y", alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel(f"on {found.test_dialogs:,} test dialogs, with 95% intervals")
    figure.legend(*panels[0].get_legend_handles_labels(), frameon=False, loc="outside right center")
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=110)
    return picture.getvalue()
