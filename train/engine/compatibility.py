"""Whether prepared data suits a model, and what training on it changes in the model's description."""

from dataclasses import replace

from ivcot_core.errors import IVCoTError
from ivcot_core.loading.catalog import refuse_demo_1_mismatch
from ivcot_core.model.config import NEUTRAL, Description

from ..data.settings import LINES
from .dataset import Dataset
from .recipe import Recipe
from .settings import Settings, Stage2


def described_for(data: Dataset, recipe: Recipe) -> Description:
    """The model as it will be after training on `data`. A vocabulary stays closed if the captions keep to it."""
    description = recipe.description
    for part in data.parts:
        if part.vae != description.vae.fingerprint:
            fault = f"{part.folder} was prepared with another VAE than this model's"
            refuse_demo_1_mismatch(part.vae, description.vae.fingerprint, fault)
            raise IVCoTError(f"{fault}. Prepare it again with this model.")
    vocabulary = description.vocabulary
    if vocabulary and vocabulary.closed and not all(map(vocabulary.knows, data.captions)):
        print("Some captions are outside the model's closed vocabulary, so the trained model will accept any prompt.")
        vocabulary = replace(vocabulary, closed=False)
    sketch = data.parts[0].sketch if recipe.sketch_weight else description.sketch
    return replace(description, sketch=sketch, vocabulary=vocabulary, swap_steering=NEUTRAL)


def check_signals(settings: Settings, data: Dataset, start: Description) -> None:
    """Qs learns one structural signal at a time, and stage 2 builds on the one that stage 1 taught."""
    signal, *extra = (part.signal for part in data.parts)
    given = f"The structural signal of {settings.data} is {signal}"
    if extra and extra != [signal]:
        raise IVCoTError(f"{given}, and that of --extra-data is {extra[0]}. Qs can learn only one of them.")
    if start.sketch and start.structural_queries and (learned := start.sketch.get("signal", LINES)) != signal:
        change = f"{given}, and the Qs of {settings.model} has learned {learned}."
        if start.kind == "stage1" and isinstance(settings, Stage2):
            raise IVCoTError(f"{change} Run stage 1 on this data first.")
        print(f"{change} It now learns {signal} instead.")
