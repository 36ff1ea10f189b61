"""A published model's README.md."""

import re
from collections.abc import Iterable, Sequence

from huggingface_hub import ModelCardData

from ivcot_core.loading.add_on import AddOn
from ivcot_core.loading.catalog import OPENUNI_REPOSITORY, RELEASES
from ivcot_core.loading.sources import is_hub_id
from ivcot_core.model.config import Description, Provenance

from ..data.public import PUBLIC_SETS
from ..evaluation.statistics import table
from .publication import Publication

_KINDS = {
    "openuni": "OpenUni's: it has no structural queries",
    "stage1": "Stage 1: it draws sketches, and its base model's pictures",
    "stage2": "Stage 2",
}
_MARKUP = re.compile(r"[\\`*\[\]<>&~$]|\b_|_\b")


def model_card(publication: Publication, hub_id: str) -> str:
    about = publication.description
    prompt = "three red circles" if about.vocabulary else "two cats on a red sofa"
    blocks = [
        f"---\n{_metadata(about.provenance).to_yaml()}\n---",
        f"# {_plain(hub_id)}",
        "A text-to-image model for IV-CoT for ComfyUI, an independent implementation of "
        "[IV-CoT](https://arxiv.org/abs/2606.24849). In ComfyUI, put `model.safetensors` in `models/ivcot`, under any "
        "name, and choose it in Load IV-CoT. In Python:",
        "```python\nfrom ivcot_core import IVCoT",
        f'IVCoT.load("{hub_id}").generate("{prompt}")[0].save("out.png")\n```',
        "## Model",
        _table(("Property", "Value"), _properties(about, isinstance(publication.model, AddOn)).items()),
        "## Scores",
        *(publication.scores or ["None were given."]),
        "## Training",
        _training(about.provenance),
        "## Licences",
        _licences(about.provenance),
    ]
    return "\n\n".join(blocks) + "\n"


def _metadata(provenance: Provenance) -> ModelCardData:
    base = provenance.base.name if provenance.base else ""
    base = OPENUNI_REPOSITORY if base in RELEASES else base
    return ModelCardData(
        base_model=base if is_hub_id(base) else None,
        datasets=[public.hub_id for public in PUBLIC_SETS.values() if public.hub_id in provenance.licences] or None,
        library_name="ivcot",
        license="other",
        pipeline_tag="text-to-image",
        tags=["iv-cot", "comfyui"],
    )


def _properties(about: Description, is_add_on: bool) -> dict[str, object]:
    base = about.provenance.base
    properties: dict[str, object] = {
        "Base": f"{base.name} (fingerprint {base.fingerprint})" if base else "not recorded",
        "File": "An add-on, which finds its base when it is loaded" if is_add_on else "A whole checkpoint",
        "Kind": _KINDS[about.kind],
        "Variant": about.variant,
        "Size": f"{about.size} px",
        "Queries": f"{about.structural_queries} structural, {about.semantic_queries} semantic",
    }
    for name, part in (("Language model", about.language_model), ("VAE", about.vae)):
        properties[name] = part.hub_id or ("The base's" if is_add_on else "In the file")
    if about.sketch:
        properties["Structural signal"] = ", ".join(f"{key} {value}" for key, value in about.sketch.items())
    if about.vocabulary:
        properties["Vocabulary"] = about.vocabulary.summary
    if step := about.provenance.runs and about.provenance.runs[-1].settings.get("reached_step"):
        properties["Unfinished"] = f"Saved at step {step} of its last run"
    return properties


def _training(provenance: Provenance) -> str:
    if not provenance.runs:
        return "The checkpoint records no training."
    runs = [run.settings | {f"data: {key}": value for key, value in run.data.items()} for run in provenance.runs]
    names = dict.fromkeys(name for run in runs for name, value in run.items() if value is not None)
    header = ["Setting", *(f"Run {number}" for number in range(1, len(runs) + 1))]
    return _table(header, [[name, *(run.get(name) for run in runs)] for name in names])


def _licences(provenance: Provenance) -> str:
    unknown = "The terms of any other pictures that it was trained on are not recorded."
    if not provenance.licences:
        return "The checkpoint does not record the terms of its base or its data. Ask its author."
    terms = _table(("Source", "Terms"), provenance.licences.items())
    return f"The weights inherit these terms. {unknown}\n\n{terms}"


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return table(header, [list(map(_plain, row)) for row in rows])


def _plain(value: object) -> str:
    """On one line, and not read as Markdown or HTML."""
    if isinstance(value, list):
        return ", ".join(map(_plain, value))
    return "" if value is None else _MARKUP.sub(r"\\\g<0>", " ".join(str(value).split()))
