"""Turn references to models into models."""

import os
from collections.abc import Sequence

from rnfl_ray.core.errors import UsageError
from rnfl_ray.methods.model import DEFAULT_MODELS, Model, load_model, shipped_names
from rnfl_ray.sources.files import Location

REGISTRY_PREFIX = "models:/"


def resolve_model(reference: Location) -> Model:
    """Take a shipped name, a folder, `models:/NAME@ALIAS` or `models:/NAME/VERSION`."""
    if str(reference).startswith(REGISTRY_PREFIX):
        from rnfl_ray.engine.registry import download_model  # MLflow takes seconds to import.

        return download_model(str(reference).removeprefix(REGISTRY_PREFIX))
    return load_model(reference)


def resolve_models(references: Location | Sequence[Location]) -> list[Model]:
    """Each model once, and the shipped ones if none is named."""
    if isinstance(references, str | os.PathLike):
        references = [references]
    models = map(resolve_model, references or DEFAULT_MODELS.values())
    return list({model.name: model for model in models}.values())


def list_models() -> list[dict[str, object]]:
    """The shipped and the registered models, each with its `reference`, `method` and `aliases`."""
    from rnfl_ray.engine.registry import registered_versions

    shipped: list[dict[str, object]] = [
        {"reference": name, "method": load_model(name).method.name, "aliases": []}
        for name in shipped_names()
    ]
    return shipped + registered_versions()


def model_card(reference: Location) -> str:
    """A model's card, in Markdown."""
    model = resolve_model(reference)
    return model.card or f"{model.name} is a {model.method.name} model without a card.\n"


def promote(name: str, version: int | None = None, alias: str = "champion") -> str:
    """Point an alias at a registered version, the newest by default. Returns that version."""
    from rnfl_ray.engine.registry import set_alias

    name, _, number = name.removeprefix(REGISTRY_PREFIX).partition("/")
    if number and (not number.isdigit() or version not in (None, int(number))):
        raise UsageError("Give the version once, as a number: NAME 3 or models:/NAME/3.")
    return f"{REGISTRY_PREFIX}{name}/{set_alias(name, int(number) if number else version, alias)}"
