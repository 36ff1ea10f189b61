"""Questions about a picture, answered by a masked-diffusion language model with PSP and VRG ("Thinking Diffusion")."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .reasoner import Reasoner

__all__ = ["Reasoner"]


def __getattr__(name: str) -> object:
    if name == "Reasoner":  # imported on first use, as `IVCoT` is
        from .reasoner import Reasoner

        return Reasoner
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
