"""What the commands show. Users' text is never read as markup."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import rich.progress
from rich import box
from rich.console import Console
from rich.table import Table

from rnfl_ray.core.errors import Status
from rnfl_ray.core.progress import Progress

if TYPE_CHECKING:
    from rnfl_ray.engine.scoring.score import Summary
    from rnfl_ray.engine.training.publishing import Trained


def _console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def line(text: str) -> None:
    _console().print(text, soft_wrap=True)


def error(text: str) -> None:
    _console(stderr=True).print(f"Error: {text}", style="red", soft_wrap=True)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    columns = (*rich.progress.Progress.get_default_columns(), rich.progress.MofNCompleteColumn())
    bars = rich.progress.Progress(
        *columns, console=_console(stderr=True), refresh_per_second=2, redirect_stderr=False
    )
    tasks: dict[str, rich.progress.TaskID] = {}

    def update(work: str, done: int, total: int) -> None:
        if work not in tasks:
            bars.start()
            tasks[work] = bars.add_task(work, total=total)
        bars.update(tasks[work], completed=done)

    try:
        yield update
    finally:
        if tasks:
            bars.stop()


def summary(run: Summary) -> None:
    counts = sorted(run.counts.items(), key=lambda c: (list(Status).index(Status(c[0][0])), -c[1]))
    table(["status", "reason", "rows"], ([s, reason or "", n] for (s, reason), n in counts))
    line(
        f"The table has {run.rows} rows: {run.new} new, {run.moved} moved, {run.gone} gone, "
        f"{run.duplicates} duplicates."
    )
    line(f"{run.scored} scored, {run.reused} already done. Results: {run.out}/results.parquet")


def models(listed: list[dict[str, Any]]) -> None:
    rows = ([m["reference"], m["method"], ", ".join(m["aliases"])] for m in listed)
    table(["model", "method", "aliases"], rows)


def trained(model: Trained) -> None:
    line(f"Labels: {model.facts['labels']}. Split by {model.facts['split_by']}.")
    for title, figures in model.evaluations.items():
        line(f"\n{title.replace('_', ' ').capitalize()}, in {model.folder / title}")
        evaluation(figures)
    line(f"Registered {model.reference}. A copy is in {model.folder / 'model'}")


def evaluation(figures: dict[str, Any]) -> None:
    for name, model in figures["models"].items():
        statuses = ", ".join(f"{count} {status}" for status, count in model["status"].items())
        line(f"{name}: {model['rows']} rows of {model['subjects']} subjects ({statuses})")
        if model["reasons"]:
            line("Reasons: " + ", ".join(f"{n} {reason}" for reason, n in model["reasons"].items()))
        if "segmentation" in model:
            _segmentation(model["segmentation"]["all"])
        if model["columns"]:
            _errors(model["columns"])
        if interval := model["interval"]:
            line(
                f"The 95% interval covers {_estimate(interval['coverage'], 2)} of the labels. "
                f"Its median half-width is {interval['median_half_width_um']:.1f} µm."
            )
        _photo_figures(model)
        if unused := model["labels_without_result_column"]:
            line(f"No result to compare with: {', '.join(unused)}")
    for pair in figures["pairs"]:
        first, second = pair["models"]
        change = _estimate(pair["second_mae_minus_first"], 1)
        line(f"MAE of {second} minus that of {first}, {pair['column']}: {change}")


def _photo_figures(model: dict[str, Any]) -> None:
    if disc := model.get("disc"):
        near = _estimate(disc["within_5_percent"], 3)
        line(f"Disc centre within 5% of the short side: {near} of {disc['n']} photos.")
    screening = model.get("screening", {})
    if curves := screening.get("roc"):
        rows = (
            [
                name,
                _estimate(curve["auc"], 2),
                *(
                    f"{curve['at_specificity'][level]['sensitivity']:.2f}"
                    for level in ("0.8", "0.95")
                ),
                "{sensitivity:.2f}, {specificity:.2f}".format(**curve["youden"]),
            ]
            for name, curve in curves.items()
        )
        table(["glaucoma by", "AUC (95%)", "sens. at 80%", "at 95%", "Youden sens., spec."], rows)
    _confusions("rule", screening.get("rules", {}))
    if losses := model.get("subsectors"):
        line(f"Loss by sub-sector, against {losses['labels']}")
        each = {name[-2:]: figures for name, figures in losses["each"].items()}
        _confusions("sub-sector", each | {"all": losses["all"]})
    if (target := model.get("target")) and target["n"]:
        name = "accuracy" if "accuracy" in target else "mae"
        line(f"{target['label']}: {name} {_estimate(target[name], 2)} on {target['n']} photos.")


def _confusions(title: str, confusions: dict[str, Any]) -> None:
    rates = ("sensitivity", "specificity", "balanced_accuracy")
    counts = "{true_positive} {false_negative} {true_negative} {false_positive}"
    rows = [
        [
            name,
            counts.format(**figures),
            *(_estimate(figures[rate] | {"low": None}, 2) for rate in rates),
            f"{figures['majority_guess_accuracy']:.2f}",
        ]
        for name, figures in confusions.items()
        if figures["n"]
    ]
    if rows:
        table([title, "TP FN TN FP", "sens.", "spec.", "balanced", "majority guess"], rows)


def _segmentation(ours: dict[str, Any]) -> None:
    device = ours.get("device", {})
    rows = (
        [name, _estimate(value, 3), _estimate(device.get(name), 3)]
        for name, value in ours.items()
        if isinstance(value, dict) and name != "device"
    )
    counts = f"{ours['n']} scans, {ours['without_result']} unmeasured"
    table(["segmentation", counts, f"device, {device['n']} scans" if device else ""], rows)


def _errors(columns: dict[str, Any]) -> None:
    rows = []
    for name, column in columns.items():
        parts = {name.removeprefix("rnfl_").removesuffix("_um"): column["all"]}
        if name == "rnfl_global_um":
            parts |= {
                f"  {group}": figures
                for group, figures in column["groups"].items()
                if figures["n"] or figures["without_result"]
            }
        for title, f in parts.items():
            values = [
                (f.get("bias"), 1),
                (f.get("correlation"), 2),
                (f.get("r_squared"), 2),
                (f.get("device", {}).get("mae"), 1),
            ]
            plain = [_estimate(value and value | {"low": None}, digits) for value, digits in values]
            rows.append([title, f["n"], f["without_result"], _estimate(f.get("mae"), 1), *plain])
    table(["result", "n", "no result", "MAE (95%)", "bias", "r", "R²", "device MAE"], rows)


def _estimate(estimate: dict[str, Any] | None, digits: int) -> str:
    if not estimate or estimate["value"] is None:
        return ""
    value = f"{estimate['value']:.{digits}f}"
    if estimate["low"] is None:
        return value
    return f"{value} ({estimate['low']:.{digits}f} to {estimate['high']:.{digits}f})"


def table(header: list[str], rows: Iterable[list[Any]]) -> None:
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 1, 0, 0))
    for title in header:
        grid.add_column(title, overflow="fold")
    for row in rows:
        grid.add_row(*map(str, row))
    _console().print(grid)
