"""`rnfl forget`."""

from __future__ import annotations

import sys
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

import rnfl_ray
from rnfl_ray.cli import printing
from rnfl_ray.core.errors import UsageError

if TYPE_CHECKING:
    from rnfl_ray.results.forgetting import Forgotten

app = typer.Typer()

_MOST_LISTED = 50


@app.command()
def forget(
    out: Annotated[str, typer.Argument(help="An output folder of `rnfl score`.")],
    subject: Annotated[list[str] | None, typer.Option(help="A subject. Repeatable.")] = None,
    ids: Annotated[list[str] | None, typer.Option("--id", help="A row's id. Repeatable.")] = None,
    path: Annotated[
        list[str] | None, typer.Option(help="A file, a folder or an archive. Repeatable.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Remove every trace of a subject or a file from an output."""
    remove = partial(rnfl_ray.forget, out, subject=subject or (), id=ids or (), path=path or ())
    if yes:
        forgotten = remove(yes=True)
        _print_contents(forgotten, "Removed")
    else:
        _print_contents(remove(yes=False), "This would remove")
        if not _has_terminal():
            raise UsageError("Nothing was removed. There is no terminal to ask on, so add --yes.")
        typer.confirm("Remove them? This cannot be undone.", abort=True)
        forgotten = remove(yes=True)
        printing.line("Removed.")
    _print_list(
        "The inputs still hold these files, and scoring them would bring them back:",
        forgotten.still_in_inputs,
    )
    _print_list("Check whether the inputs still hold these files:", forgotten.unchecked)
    _print_list("These manifests may still list them:", forgotten.manifests)


def _has_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def _print_contents(forgotten: Forgotten, verb: str) -> None:
    if files := forgotten.files:
        rows = ([name, subject or "", path] for name, subject, path in files[:_MOST_LISTED])
        printing.table(["id", "subject", "path"], rows)
        if len(files) > _MOST_LISTED:
            subjects = sorted({subject for _, subject, _ in files if subject})
            printing.line(f"and {len(files) - _MOST_LISTED} more. Subjects: {', '.join(subjects)}")
    printing.line(
        f"{verb} {forgotten.rows} rows of {len(files)} files with their stored results, "
        f"{forgotten.replaced_rows} replaced rows and {forgotten.decisions} decisions, "
        "and the output's report, evaluation and Ray log."
    )


def _print_list(title: str, names: list[str]) -> None:
    if names:
        printing.line(title)
        for name in names[:_MOST_LISTED]:
            printing.line(f"  {name}")
        if len(names) > _MOST_LISTED:
            printing.line(f"  and {len(names) - _MOST_LISTED} more")
