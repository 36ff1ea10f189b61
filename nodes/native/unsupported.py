"""What stock nodes can ask of a model and Sana cannot do. ComfyUI would pass over it in silence, or draw noise."""

from typing import Any

import torch
from comfy.model_patcher import ModelPatcher
from comfy.model_sampling import CONST, ModelSamplingDiscreteFlow, ModelSamplingFlux

from ...ivcot_core.errors import IVCoTError
from ..conditioning import KEY
from .regions import LIMITING_KEYS
from .upstream import MODEL_SOCKETS, running_node, upstream

# These change nothing that can be seen from the model, or only what one architecture reads.
_FOR_OTHER_MODELS = {
    *("ChromaRadianceOptions", "HiDreamO1PatchSeamSmoothing", "ModelAttentionBackend", "ScaleROPE"),
    *("ContextWindowsManual", "LTXVContextWindows", "WanContextWindowsManual", "WanAnimate2Cache"),
    *("LTXVModalityGuidance", "LTXVSpatioTemporalGuidance", "UNetTemporalAttentionMultiply"),
}
_WHOLE_MERGES = {"ModelMergeSimple", "ModelMergeAdd", "ModelMergeSubtract"}
_CONDITIONING_KEYS = {
    *(KEY, "cross_attn", "model_conds", "uuid", "hooks", "default", "prompt_type"),
    *(*LIMITING_KEYS, "strength", "mask_strength", "set_area_to_bounds"),
}
_INPAINTING_KEYS = {"concat_latent_image", "concat_mask"}  # a noise mask does their work


def check_model(patcher: ModelPatcher) -> None:
    for node in upstream(MODEL_SOCKETS):
        if node.kind in _FOR_OTHER_MODELS:
            raise IVCoTError(f"{node.title} is for other models, and has no effect on Sana. Remove it.")
        if node.kind.startswith("ModelMerge") and node.kind not in _WHOLE_MERGES:
            raise IVCoTError(f"{node.title} weighs blocks that Sana does not have. Use ModelMergeSimple.")
    sampling = patcher.get_model_object("model_sampling")
    if not (isinstance(sampling, CONST) and isinstance(sampling, ModelSamplingDiscreteFlow | ModelSamplingFlux)):
        raise IVCoTError(
            "Sana is a flow model, and a ModelSampling node has given it another kind of noise schedule. "
            "Remove that node, or set the shift with ModelSamplingSD3."
        )
    for name, patches in patcher.patches.items():
        merged = [source[0][0] for _, source, *_ in patches if isinstance(source, list)]
        if any(len(weight) != len(patcher.get_model_object(name)) for weight in merged):
            raise IVCoTError("The merged models have different sizes of Sana. Merge models of one size.")


def refuse_extracting_int8(*_: object) -> None:
    """Extract and Save Lora would take an int8 matrix's rotated levels and scales for weights."""
    if (node := running_node()) and node.kind == "LoraSave":
        raise IVCoTError(f"{node.title} cannot read int8 weights. Turn off int8 in Load IV-CoT.")


def check_precision(forced: torch.dtype | None, loaded: torch.dtype) -> None:
    if forced not in (None, loaded, torch.float32):
        raise IVCoTError(
            f"This model is loaded in {loaded}, and cannot compute in {forced}. "
            "Set ModelComputeDtype to default or fp32."
        )


def check_patches(transformer_options: dict[str, Any]) -> None:
    """At each step, since guidance nodes add their patches only for a pass of their own."""
    if patches := [*transformer_options.get("patches", ()), *transformer_options.get("patches_replace", ())]:
        raise IVCoTError(
            f"A node patches the inner layers of another architecture ({', '.join(patches)}), as Perturbed Attention "
            "Guidance, Skip Layer Guidance and FreeU do. Sana has no such layers. Remove that node."
        )


def check_conditioning(entry: dict[str, Any], masked: bool) -> None:
    known = _CONDITIONING_KEYS | _INPAINTING_KEYS if masked else _CONDITIONING_KEYS
    if KEY in entry and (unread := [key for key, value in entry.items() if key not in known and value is not None]):
        raise IVCoTError(
            f"Sana reads only queries, and a node has added {', '.join(unread)} to the conditioning. Remove that node."
        )
