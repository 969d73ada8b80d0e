"""The results of an evaluation: as a table, as JSON and as plots."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from timbrel.evaluation.scoring import Samples, average_samples, compute_paired_p_value

_MEASURE_TITLES = {
    "tag_p10": "Tag P@10",
    "tag_map": "Tag MAP",
    "tag_auc": "Tag AUC",
    "qbe_auc": "QbE AUC",
    "qbe_auc_mlr": "QbE AUC, MLR",
    "genre_p10": "Genre P@10",
    "artist_map": "Artist MAP",
    "orphans": "Orphans",
    "encoding_ms": "Encoding, ms/min",
}
_LOWER_IS_BETTER = ("orphans", "encoding_ms")
_SIGNIFICANCE_LEVEL = 0.05

type _Summary = dict[str, dict[str, dict[str, float | None]]]
"""For each system and measure: its `value`, and `p` from a paired t-test against the best."""


def summarize_systems(systems: Mapping[str, Samples]) -> _Summary:
    """Average each measure of `systems`, and t-test it against the best system."""
    summary: _Summary = {name: {} for name in systems}
    for measure in _MEASURE_TITLES:
        means = {
            name: average_samples(samples[measure])
            for name, samples in systems.items()
            if measure in samples
        }
        values = {name: value for name, value in means.items() if value is not None}
        sign = -1 if measure in _LOWER_IS_BETTER else 1
        ranked = sorted(values, key=lambda name: -sign * values[name])
        for name in ranked:
            p_value = compute_paired_p_value(systems[name][measure], systems[ranked[0]][measure])
            summary[name][measure] = {"value": values[name], "p": p_value}
    return summary


def format_summary(summary: _Summary) -> str:
    """Return `summary` as a Markdown table with a legend."""
    measures = _list_measures(summary)
    rows = [["System", *(_MEASURE_TITLES[measure] for measure in measures)]]
    rows += [
        [name, *(_format_cell(measure, row.get(measure)) for measure in measures)]
        for name, row in summary.items()
    ]
    legend = f"* worse than the best, at p < {_SIGNIFICANCE_LEVEL} in a paired t-test"
    return f"{format_markdown_table(rows)}\n{legend}\n"


def format_markdown_table(rows: list[list[str]]) -> str:
    """Return `rows`, headed by the first, as a Markdown table with aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "".join(
        f"| {' | '.join(map(str.ljust, line, widths, strict=True))} |\n" for line in lines
    )


def write_report(output_directory: Path, summary: _Summary, metadata: Mapping[str, Any]) -> bool:
    """Write results.md, results.json and results.png to `output_directory`.

    Return False if the plot was skipped because Matplotlib is not installed.
    """
    (output_directory / "results.md").write_text(format_summary(summary), "utf-8")
    (output_directory / "results.json").write_text(
        json.dumps({**metadata, "systems": summary}, indent=2)
    )
    try:
        from matplotlib.figure import Figure
    except ImportError:
        return False
    measures = _list_measures(summary)
    figure = Figure(
        figsize=(3 + 1.9 * len(measures), 1.2 + 0.3 * len(summary)), layout="constrained"
    )
    panels = figure.subplots(1, len(measures), sharey=True, squeeze=False)[0]
    for measure, axes in zip(measures, panels, strict=True):
        values = np.array([row.get(measure, {}).get("value") for row in summary.values()], float)
        axes.plot(values, range(len(summary)), "o")
        axes.set_title(_MEASURE_TITLES[measure], fontsize=10)
        axes.grid(alpha=0.3)
    panels[0].set_yticks(range(len(summary)), list(summary), parse_math=False)
    panels[0].invert_yaxis()
    figure.savefig(output_directory / "results.png", dpi=110)
    return True


def _list_measures(summary: _Summary) -> list[str]:
    return [
        measure for measure in _MEASURE_TITLES if any(measure in row for row in summary.values())
    ]


def _format_cell(measure: str, entry: dict[str, float | None] | None) -> str:
    if entry is None:
        return ""
    if measure == "encoding_ms":
        return f"{entry['value']:.1f}"
    text = f"{entry['value']:.1%}" if measure == "orphans" else f"{entry['value']:.3f}"
    return text + "*" * (entry["p"] is not None and entry["p"] < _SIGNIFICANCE_LEVEL)
