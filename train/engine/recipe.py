"""What a stage or an ablation trains: the model's starting point, its trainable parts and its loss terms."""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from ivcot_core.errors import IVCoTError
from ivcot_core.loading.weights import Weights
from ivcot_core.model.config import Description
from ivcot_core.model.network import Network

from .settings import SKETCHING_VARIANTS, Settings, Stage2

STRUCTURAL, SEMANTIC = "cascade.structural_inputs", "cascade.semantic_inputs"


@dataclass(frozen=True)
class Distillation:
    """How self-drawn pictures are learned. `teacher` describes the model that the run starts from."""

    teacher: Description
    weight: float
    judge_pull: float
    outline_sigma: float


@dataclass(frozen=True)
class Recipe:
    description: Description
    weights: Weights
    trainable: tuple[str, ...]  # prefixes of parameter names
    picture_weight: float
    sketch_weight: float
    lora_rank: int = 0
    adapters: Weights = field(default_factory=dict)  # the LoRA factors that training continues
    distillation: Distillation | None = None


def recipe_for(settings: Settings, start: Network, self_drawn: bool = False) -> Recipe:
    """`self_drawn` says that `start` drew some of the pictures."""
    description, weights = start.description, dict(start.state_dict())
    added = _new_inputs(settings, description, weights[SEMANTIC])
    if isinstance(settings, Stage2):
        recipe = _stage2(settings, description, weights, added)
    else:
        recipe = _stage1(description, weights, added)
    if self_drawn and isinstance(settings, Stage2):
        if settings.variant != "full":
            raise IVCoTError(
                f"The model drew pictures of {settings.data} itself, and only variant full can learn those."
            )
        distillation = Distillation(
            description, settings.distillation_weight, settings.judge_pull, settings.outline_sigma
        )
        recipe = replace(recipe, distillation=distillation)
    counts = {"structural_queries": len(weights[STRUCTURAL]), "semantic_queries": len(weights[SEMANTIC])}
    return replace(recipe, description=replace(recipe.description, **counts))  # type: ignore[arg-type]


def require_query_count(model: str, description: Description, wanted: int | None) -> None:
    had = description.structural_queries
    if wanted and had and wanted != had:
        raise IVCoTError(
            f"{model} has {had} structural queries, not {wanted}. Their number is chosen in the run that adds them, "
            "so start from a model that has none."
        )


def _new_inputs(settings: Settings, description: Description, semantic: Tensor) -> Tensor:
    """The query inputs that a run adds, if it adds any: OpenUni's own, cut short or repeated.

    They sit where OpenUni's queries sat, so a copy starts out reading the prompt.
    """
    require_query_count(settings.model, description, settings.structural_queries)
    count = settings.structural_queries or description.structural_queries or len(semantic)
    return semantic[torch.arange(count) % len(semantic)]


def _stage1(description: Description, weights: Weights, added: Tensor) -> Recipe:
    if not description.structural_queries:
        weights[STRUCTURAL] = added
        description = replace(description, kind="stage1", variant="full")
    return Recipe(description, weights, (STRUCTURAL,), picture_weight=0, sketch_weight=1)


def _stage2(settings: Stage2, description: Description, weights: Weights, added: Tensor) -> Recipe:
    variant, semantic = settings.variant, weights[SEMANTIC]
    if description.kind == "stage2":
        if description.variant != variant:
            raise IVCoTError(
                f"{settings.model} was trained as variant {description.variant}, and can continue only as that."
            )
    elif variant == "full" and description.kind != "stage1":
        raise IVCoTError(
            f"{settings.model} has had no stage 1. Run `python -m train.stage1` first and pass its model.safetensors, "
            "or name an ablation with --variant."
        )
    elif variant in ("base", "more-queries", "flat-sketch"):
        weights[STRUCTURAL] = semantic[:0].clone()
        weights[SEMANTIC] = semantic if variant == "base" else torch.cat([semantic, added])
    elif variant == "no-constraint" or description.kind != "stage1":
        weights[STRUCTURAL] = added
    if (settings.recombine or settings.recombinations) and not len(weights[STRUCTURAL]):
        raise IVCoTError(f"Variant {variant} has one group of queries, so it cannot take Qs and Qm from two captions.")
    adapted = () if settings.lora_rank else ("cascade.connector.", "denoiser.")
    return Recipe(
        replace(description, kind="stage2", variant=variant),
        weights,
        (STRUCTURAL, SEMANTIC, "cascade.projector.", *adapted),
        picture_weight=1,
        sketch_weight=settings.sketch_weight if variant in SKETCHING_VARIANTS else 0,
        lora_rank=settings.lora_rank,
    )
