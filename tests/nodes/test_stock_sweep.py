"""Every stock node that gives a MODEL, LATENT or CONDITIONING, before both samplers. docs/stock-nodes.md is the result.

The nodes are listed from the running ComfyUI. One that no table here names must be refused with our message.
"""

# ruff: noqa: F811  (the tests take the imported fixture)

import re

import pytest
from comfy_server import assert_same
from stock_graphs import SAMPLERS, SWEPT_TYPES, distance, rig  # noqa: F401

from train.demo.shapes.judge import find_figures

OURS = re.compile(
    "is for other models|blocks that Sana does not have|Sana is a flow model|layers of another architecture"
    "|Sana reads only queries|is not IV-CoT's|is for video|stage of Stable Cascade|belongs to another model"
    "|cannot count|width must be from|cannot compute in"
)
LATENT, LEFT = ["latent", 0], ["left", 0]


def each(kinds, **inputs):
    return dict.fromkeys(kinds.split(), inputs)


# With these inputs, each must leave the picture as it is.
NEUTRAL = {
    **each("ModelMergeSimple ModelSamplingSD3 MultiGPU_WorkUnits SelectModelDevice"),
    **each("FluxDisableGuidance wanBlockSwap ResolutionBucket ConditioningSetAreaStrength"),
    **each("EmptyLatentImage EmptySD3LatentImage EmptyFlux2LatentImage"),
    **each("EmptyHunyuanImageLatent EmptyChromaRadianceLatentImage EmptyHiDreamO1LatentImage"),
    "ModelComputeDtype": {"dtype": "fp32"},
    "ModelMergeAdd": {"model2": ["no difference", 0]},
    "ConditioningSetDefaultCombine": {},
    "PairConditioningSetDefaultCombine": {},
}
# With these, each must change the picture, and the miniature must still draw figures.
CHANGING = {
    **each("ModelSamplingAuraFlow ModelSamplingFlux ModelSamplingLTXV MiniMaxH3SigmaShift"),
    **each("RescaleCFG CFGZeroStar CFGNorm APG TCFG Mahiro RenormCFG PerpNeg"),
    **each("VideoLinearCFGGuidance VideoTriangleCFGGuidance LatentApplyOperationCFG"),
    **each("ConditioningCombine ConditioningConcat PairConditioningCombine"),
    **each("VAEEncodeForInpaint InpaintModelConditioning SetLatentNoiseMask"),
    **each("ConditioningSetMask ConditioningSetProperties", mask=LEFT),
    **each("ConditioningSetPropertiesAndCombine PairConditioningSetProperties", mask=LEFT),
    **each("UNetSelfAttentionMultiply UNetCrossAttentionMultiply", v=0.9),
    "PairConditioningSetPropertiesAndCombine": {"mask": LEFT},
    "CFGOverride": {"cfg": 2.0},
    "Epsilon Scaling": {"scaling_factor": 1.05},
    "TemporalScoreRescaling": {"tsr_k": 0.8},
    "FreSca": {"freq_cutoff": 2},
    "ModelNoiseScale": {"noise_scale": 0.9},
    "ConditioningAverage": {"conditioning_to_strength": 0.2},
    "ConditioningSetTimestepRange": {"end": 0.6},
}
# A sampler that hardly redraws must give back what each of these made.
EDITING_LATENTS = {
    **each("VAEEncode VAEEncodeTiled SaveLatent LatentFlip LatentUpscaleBy"),
    **each("LatentAdd LatentBlend LatentApplyOperation LatentConcat"),
    **each("LatentComposite LatentCompositeMasked LatentFromBatch LatentBatch"),
    **each("LatentBatchSeedBehavior RebatchLatents LatentCutToBatch"),
    **each("KSampler KSamplerAdvanced SamplerCustom SamplerCustomAdvanced"),
    **each("ReplaceVideoLatentFrames TrimVideoLatent"),
    "BatchLatentsNode": {"latents.latent0": LATENT, "latents.latent1": ["other latent", 0]},
    "LatentSubtract": {"samples2": ["faint latent", 0]},
    "AddNoise": {"sigmas": ["last sigmas", 0]},
    "LatentRotate": {"rotation": "90 degrees"},
    "LatentMultiply": {"multiplier": 0.8},
    "LatentInterpolate": {"ratio": 0.5},
    "LatentCut": {"amount": 3},
    "RepeatLatentBatch": {"amount": 2},
}
IN_TEST_STOCK_EFFECTS = {
    *("TorchCompileModel", "ModelMergeSubtract", "LatentUpscale", "LatentCrop", "ConditioningZeroOut"),
    *("EasyCache", "LazyCache"),
    *("ConditioningSetArea", "ConditioningSetAreaPercentage", "ConditioningMultiply", "DifferentialDiffusion"),
}
IN_TEST_LORAS = {"LoraLoaderModelOnly", "LoraLoaderBypassModelOnly"}
NEEDING_A_FILE = {"LoadLatent", "LoadTrainingDataset", "HypernetworkLoader"}
# At their defaults these pass their input on.
TO_BE_REFUSED_WITH = {
    "ReferenceLatent": {"latent": LATENT},
    "ReferenceTimbreAudio": {"latent": LATENT},
    "ModelComputeDtype": {"dtype": "fp16"},
}
# Nodes for video and 3D that fail on a picture's inputs before any code of ours runs.
STOPPING_BY_THEMSELVES = re.compile(
    "LTXV|Wan|SeedVR2|Trellis2|VOID|TripoSplat|MiniMaxH3AddGuide|NormalizeVideo|Hunyuan|Kandinsky5"
)


def outcomes(rig, kind, given, **settings):
    """The node before each sampler that can take its outputs."""
    wires, nodes = rig.wires(kind), {"9": rig.filled(kind, **given), "no difference": rig.filled("ModelMergeSubtract")}
    samplers = SAMPLERS if "positive" not in wires or kind == "InpaintModelConditioning" else ["stock"]
    return {which: rig.draw(which, nodes, **wires, **settings) for which in samplers}


@pytest.mark.parametrize("kind", NEUTRAL)
def test_neutral_nodes_leave_the_picture(rig, kind):
    for which, result in outcomes(rig, kind, NEUTRAL[kind]).items():
        assert_same(result.pictures, rig.plain[which])


@pytest.mark.parametrize("kind", CHANGING)
def test_nodes_change_the_picture_and_do_not_ruin_it(rig, kind):
    for which, result in outcomes(rig, kind, CHANGING[kind]).items():
        assert result.pictures != rig.plain[which], which
        assert rig.file != "demo" or 1 <= len(find_figures(*result.pictures)) <= 6, which


@pytest.mark.parametrize("kind", EDITING_LATENTS)
def test_samplers_start_from_the_edited_latent(rig, kind):
    given = EDITING_LATENTS[kind] | ({"steps": 4} if kind.startswith("KSampler") else {})
    made = rig.decode({"9": rig.filled(kind, **given)}, ["9", 0]).pictures
    for result in outcomes(rig, kind, given, steps=1, denoise=0.01).values():
        assert all(distance(*pair) < 6 for pair in zip(result.pictures, made, strict=True))


def test_all_other_nodes_are_refused(rig):
    known = {*NEUTRAL, *CHANGING, *EDITING_LATENTS, *IN_TEST_STOCK_EFFECTS, *IN_TEST_LORAS, *NEEDING_A_FILE}
    assert known <= rig.schemas.keys()
    others = {
        kind: {}
        for kind, schema in rig.schemas.items()
        if not kind.startswith("IVCoT") and kind not in known and SWEPT_TYPES.intersection(map(str, schema["output"]))
        if rig.filled(kind)
    }
    faults, stopped = {}, set()
    for kind, given in (others | TO_BE_REFUSED_WITH).items():
        for result in outcomes(rig, kind, given).values():
            if result.status == "execution_error" and OURS.search(result.error):
                continue
            if result.status == "execution_error" and STOPPING_BY_THEMSELVES.match(kind) and not result.progress:
                stopped.add(kind)
            else:
                faults[kind] = result.error[:200] or "drew a picture"
    print(f"{len(known)} work, {len(others) - len(stopped)} are refused, and these stop by themselves: {stopped}")
    assert not faults
