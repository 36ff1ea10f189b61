"""The optimisation loop that pretrains each of the miniature's parts."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import cross_entropy
from tqdm import trange


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Push every singular value towards one with Muon's quintic Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalise(matrix.T).T
    x = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


@torch.no_grad()
def _muon_step(weight: Tensor, momentum: Tensor, rate: float) -> None:
    """torch.optim.Muon refuses convolutions and multiplies in bfloat16, which most CPUs only emulate."""
    assert weight.grad is not None
    momentum.lerp_(weight.grad, 0.05)
    update = _orthogonalise(weight.grad.lerp(momentum, 0.95).flatten(1))
    weight.mul_(1 - 0.02 * rate).sub_(update.reshape(weight.shape), alpha=0.2 * rate * max(update.shape) ** 0.5)


@contextmanager
def mixed_precision() -> Iterator[None]:
    """Products in bfloat16. On a CPU, the plain attention kernel then has the faster backward pass."""
    with torch.autocast("cpu", torch.bfloat16), sdpa_kernel(SDPBackend.MATH):
        yield


def compiled(function: Callable[..., Any], steps: int, dynamic: bool = False) -> Callable[..., Any]:
    """Compiling takes a minute and a C++ compiler, and pays only in a long run."""
    return torch.compile(function, dynamic=dynamic) if steps >= 1000 else function


def facts_loss(guesses: Tensor, answers: Tensor, sizes: list[int]) -> Tensor:
    """Each fact is a choice among its share of the columns of `guesses`. `answers` is [rows, facts]."""
    return torch.stack([cross_entropy(g, answers[:, i].long()) for i, g in enumerate(guesses.split(sizes, 1))]).mean()


def fit(name: str, parameters: Iterable[nn.Parameter], loss: Callable[[], Tensor], steps: int, rate: float) -> None:
    """Minimise `loss` with Muon on the large matrices and Adam on the rest; the rate ends in a linear fall to zero."""
    weights = list(parameters)
    momenta = {w: torch.zeros_like(w) for w in weights if w.ndim > 1 and min(w.flatten(1).shape) >= 16}
    adam = torch.optim.Adam([w for w in weights if w not in momenta], betas=(0.9, 0.99), fused=True)
    progress = trange(steps, desc=name, mininterval=5)
    for step in progress:
        adam.param_groups[0]["lr"] = rate_now = rate * min((step + 1) / 50, 1, (1 - step / steps) / 0.6)
        value = loss()
        value.backward()
        nn.utils.clip_grad_norm_(weights, 1.0, error_if_nonfinite=True)
        adam.step()
        for weight, momentum in momenta.items():
            _muon_step(weight, momentum, rate_now)
        for weight in weights:
            weight.grad = None
        progress.set_postfix(loss=value.item(), refresh=False)
