"""Ways to go faster that take time to warm up or have not run everywhere, and so are the user's choice."""

from typing import TYPE_CHECKING, Literal, get_args

from .errors import IVCoTError

if TYPE_CHECKING:
    from .network import Network

Acceleration = Literal["none", "cuda-graphs", "compile"]
ACCELERATIONS: tuple[str, ...] = get_args(Acceleration)


def accelerate(network: "Network", acceleration: str) -> None:
    """`compile` includes CUDA graphs. Like blocks share one compiled program, which takes their weights as inputs."""
    if acceleration not in ACCELERATIONS:
        raise IVCoTError(f"acceleration must be one of {', '.join(ACCELERATIONS)}, not {acceleration!r}.")
    network.denoiser.cuda_graphs = acceleration != "none"
    if acceleration == "compile":
        decoding = [block for stage in network.vae.decoder.up_blocks for block in stage]
        for block in [*network.denoiser.transformer.transformer_blocks, *decoding]:
            block.compile()
