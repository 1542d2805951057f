"""Write the manual's reference pages from the code."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer.main

from rnfl_ray.cli.commands import app
from rnfl_ray.core.schema import data_dictionary
from rnfl_ray.methods.base import Settings
from rnfl_ray.methods.lookup import method_types

DOCS = Path(__file__).parents[1] / "docs"


def pages() -> dict[Path, str]:
    return {
        DOCS / "columns.md": data_dictionary(),
        DOCS / "commands.md": "# Commands\n"
        + "".join(commands(typer.main.get_command(app), "rnfl")),
        DOCS / "settings.md": settings(),
    }


def commands(command: Any, name: str) -> Iterator[str]:
    if hasattr(command, "commands"):
        for word, child in command.commands.items():
            yield from commands(child, f"{name} {word}")
        return
    rows = []
    for given in command.params:
        label = ", ".join(given.opts) if given.opts[0][0] == "-" else given.name.upper()
        default = "" if given.default is None or given.default is False else given.default
        rows.append([f"`{label}`", "required" if given.required else default, given.help])
    yield f"\n## `{name}`\n\n{command.help}\n" + table(["", "Default", "Meaning"], rows)


def settings() -> str:
    text = "# Settings\n\nChange one with `rnfl train --set NAME=VALUE`, spelled as here.\n"
    methods = method_types().values()
    for modality, title in (("oct", "OCT"), ("fundus", "Photos")):
        chosen = [method for method in methods if method.modality == modality]
        described: dict[str, str] = {}
        for kind in (Settings, *(method.settings_type for method in chosen)):
            for name, field in kind.model_fields.items():
                described[name] = described.get(name) or field.description or ""
        rows = [[f"`{n}`", *(default(m, n) for m in chosen), described[n]] for n in described]
        text += f"\n## {title}\n" + table(["", *(f"`{m.name}`" for m in chosen), "Meaning"], rows)
    return text + "\nA value in brackets is the default with `--from`.\n"


def default(method: Any, name: str) -> str:
    values = method().settings.model_dump(mode="json")
    steers_epochs = name in Settings.model_fields
    if name not in values or (steers_epochs and method.fits_at_once):
        return ""
    shown = "none" if values[name] in (None, []) else str(values[name]).lower()
    return shown + (f" ({method.fine_tuning[name]})" if name in method.fine_tuning else "")


def table(header: list[str], rows: list[list[Any]]) -> str:
    lines = [header, ["---"] * len(header), *rows] if rows else []
    return "\n" * bool(rows) + "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
