"""A branch of guidance as stock CONDITIONING, and back.

Stock nodes zero, scale, average and join a conditioning's tensor, and copy the rest. So the steering travels inside the
tensor, where zero is neutral. Each query's channels are its own, then those of the query that it displaced, then the
logarithm of the structure weight, and the structure guidance.
"""

import math
from typing import Any

import torch

from ..ivcot_core.errors import IVCoTError
from ..ivcot_core.model.config import Steering
from ..ivcot_core.queries import Origin
from ..ivcot_core.sampling.guidance import Condition

KEY = "ivcot"  # its value is plain dictionaries, which the training nodes can walk and store


def as_conditioning(condition: Condition, origin: Origin, consecutive: bool = False) -> list[list[Any]]:
    """ComfyUI repeats several contexts over a batch as a, b, a, b. With `consecutive` they serve it as a, a, b, b."""
    context, steering = condition.context.float(), condition.steering
    scales = context.new_zeros(*context.shape[:2], 2)
    scales[:, : condition.structural] = context.new_tensor([math.log(steering.weight), steering.guidance])
    tensor = torch.cat([context, condition.contexts()[-1].float(), scales], dim=2)
    made_by = {"fingerprint": origin.fingerprint, "kind": origin.kind}
    return [[tensor, {KEY: {"origin": made_by, "structural": condition.structural, "consecutive": consecutive}}]]


def read_conditioning(entry: dict[str, Any], origin: Origin, batch: int) -> Condition:
    """`entry` is as a sampler hands it to the model of `origin`, which is to draw `batch` pictures."""
    if KEY not in entry:
        raise IVCoTError("This conditioning is not IV-CoT's. Use both outputs of Queries to Conditioning.")
    origin.require_same(Origin(**entry[KEY]["origin"]))
    tensor, structural, consecutive = entry["cross_attn"], entry[KEY]["structural"], entry[KEY]["consecutive"]
    if (plans := len(tensor)) > batch:
        raise IVCoTError(f"{plans} plans need a latent batch of {plans}. Use Queries to Conditioning's.")
    if tensor[:, structural:, -2:].any():
        raise IVCoTError(
            "Conditioning (Concat) can keep the steering of its first input only, and the second is steered. "
            "Exchange them, or use Conditioning (Combine)."
        )
    (context, displaced), (log_weight, guidance) = tensor[..., :-2].chunk(2, dim=2), tensor[0, 0, -2:]
    steering = Steering(round(log_weight.exp().item(), 4), round(guidance.item(), 4))
    condition = Condition(context, structural, steering, displaced[:, :structural] if steering.guidance else None)
    return condition if plans == 1 or consecutive else condition.rows(torch.arange(batch) % plans)
