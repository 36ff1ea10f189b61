"""The models that can be loaded by name, and what is known about their published files."""

from dataclasses import dataclass
from pathlib import Path

from ..errors import IVCoTError

DEMO, DEMO_BASE, DEMO_1 = "demo", "demo-base", "demo-1"
BUNDLED = Path(__file__).parent.with_name("bundled")
DEMO_1_FILE = BUNDLED / "demo-1.safetensors"
BUNDLED_MODELS = {
    DEMO: BUNDLED / "demo.safetensors",
    DEMO_BASE: BUNDLED / "demo-base.safetensors",
    DEMO_1: DEMO_1_FILE,
}
# The first 16 digits of the fingerprints that queries, runs and prepared data have of demo-1.
_DEMO_1_FINGERPRINTS = ("3509ede10526eef6", "bb817747137edd3e", "390b9cdfad5d8a85")

OPENUNI_REPOSITORY = "wusize/openuni"
INTERNVL3_1B = "OpenGVLab/InternVL3-1B"
INTERNVL3_2B = "OpenGVLab/InternVL3-2B"
DC_AE = "mit-han-lab/dc-ae-f32c32-sana-1.1-diffusers"


@dataclass(frozen=True)
class Release:
    """An OpenUni model: how its .pth files' names begin, the hub ids of its parts, and the shapes that tell it."""

    stem: str
    mllm: str
    sana: str
    mllm_width: int
    sana_width: int
    qk_norm: bool = False

    @property
    def finetuned_file(self) -> str:
        return f"{self.stem}_blip3o60k.pth"


RELEASES = {
    "openuni-b-512": Release(
        "openuni_b_internvl3_1b_sana_0_6b_512_hf",
        INTERNVL3_1B,
        "Efficient-Large-Model/Sana_600M_512px_diffusers",
        mllm_width=896,
        sana_width=1152,
    ),
    "openuni-l-512": Release(
        "openuni_l_internvl3_2b_sana_1_6b_512_hf",
        INTERNVL3_2B,
        "Efficient-Large-Model/Sana_1600M_512px_diffusers",
        mllm_width=1536,
        sana_width=2240,
    ),
    "openuni-l-1024": Release(
        "openuni_l_internvl3_2b_sana_1_6b_1024_hf",
        INTERNVL3_2B,
        "Efficient-Large-Model/SANA1.5_1.6B_1024px_diffusers",
        mllm_width=1536,
        sana_width=2240,
        qk_norm=True,
    ),
}
KNOWN_NAMES = (*BUNDLED_MODELS, *RELEASES)


def refuse_demo_1_mismatch(stored: object, current: str, fault: str) -> None:
    """Files that were made with `demo` in release 0.1.0 need the weights that it had then."""
    if stored != current and str(stored).startswith(_DEMO_1_FINGERPRINTS):
        raise IVCoTError(f"{fault}. Choose {DEMO_1}, which was named {DEMO} in release 0.1.0.")


def openuni_licences(mllm: str | None, sana: str | None, vae: str | None) -> dict[str, str]:
    """The terms that a model of OpenUni's comes under, given the hub ids of its parts where they are known."""
    parts = mllm or "InternVL3", sana or "Sana", vae or "DC-AE"
    return {"OpenUni": "NTU S-Lab License 1.0", **dict.fromkeys(parts, "see its model card")}


@dataclass(frozen=True)
class ReasonerRelease:
    hub_id: str
    gigabytes: int  # to download, rounded up


DEMO_REASONER_FOLDER = BUNDLED / "reasoner"
MAGVITV2 = "showlab/magvitv2"
REASONERS = {
    "mmada-8b-mixcot": ReasonerRelease("Gen-Verse/MMaDA-8B-MixCoT", 17),
    "lavida-llada-reason": ReasonerRelease("hbXNov/lavida-llada-reason", 17),
}
REASONER_NAMES = (DEMO, *REASONERS)

# Apache-2.0, 4.3 GB in bfloat16, and known to the oldest transformers that we support.
DEFAULT_JUDGE = "Qwen/Qwen3-VL-2B-Instruct"
# The judges that Load Reasoner offers, with their downloads in gigabytes.
JUDGES = {"HuggingFaceTB/SmolVLM-256M-Instruct": 0.5, "HuggingFaceTB/SmolVLM-500M-Instruct": 1.0, DEFAULT_JUDGE: 4.3}


@dataclass(frozen=True)
class Published:
    """The revision of a frozen part that we download, with the size and SHA-256 of its weights file."""

    revision: str
    size: int
    sha256: str


PUBLISHED = {
    INTERNVL3_1B: Published(
        "4415a3b810e636d11dfa86b0e9ba40bb00535aa8",
        1876463472,
        "a8b67c54568417f3631723e6b3e120720eaa638e03e62dc25666c70e3ae3e484",
    ),
    INTERNVL3_2B: Published(
        "899155015275a9b7338c7f4677e19c784e0e5a21",
        4177999192,
        "18b4cdbc8eab790f447feac717f4d0cecbb85caf8df198b3b2401c22506858e7",
    ),
    DC_AE: Published(
        "6f7b3f3b289a439a11ef4fb1034989fd4b9a4766",
        1249044836,
        "dfd991d1b54ffabf22745c5885589d8f2a7bc59930d95d92bd741c4fc64454bb",
    ),
}
# The vae/ folder of Sana 600M holds DC-AE 1.0: the shapes of 1.1 with other weights.
DC_AE_1_0_SHA256 = "15a4b09e56d95b768a0ec9da50b702e21d920333fc9b3480d66bb5c7fad9d87f"
