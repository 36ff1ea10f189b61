"""A model with its optimiser: one step of training, and all the state that a resume needs."""

from collections.abc import Sequence

import torch
from accelerate import Accelerator
from torch import Tensor

from ivcot_core.errors import IVCoTError
from ivcot_core.loading.weights import Weights

from .batches import Batch, BatchLoader, Draw
from .checkpoints import MOMENT_FILES
from .consensus import Consensus
from .objective import Objective
from .parallel import Replicas, laid_out_like, whole
from .settings import Settings


class Learner:
    def __init__(
        self,
        objective: Objective,
        loader: BatchLoader,
        settings: Settings,
        accelerator: Accelerator,
        dtype: torch.dtype,
    ) -> None:
        if settings.compile:  # first, as a block that is compiled around checkpointing silently stays eager
            for block in objective.denoiser.transformer.transformer_blocks:
                # Inductor's backward pass gets its strides wrong when the number of queries is dynamic.
                block.forward = torch.compile(block.forward, dynamic=False)
        if settings.checkpointing:
            objective.recompute_activations()
        self.objective, self._loader, self._accelerator, self._clip = objective, loader, accelerator, settings.clip
        self.consensus = Consensus(accelerator)
        self._replicas = Replicas(
            objective, accelerator, settings.fsdp or accelerator.distributed_type == "FSDP", dtype
        )
        self._trained = {name: weight for name, weight in objective.named_parameters() if weight.requires_grad}
        self._optimizer = torch.optim.AdamW(
            self._trained.values(),
            betas=(settings.beta1, settings.beta2),
            weight_decay=settings.weight_decay,
            fused=True,
        )
        self.trained_bytes = sum(4 * weight.numel() for weight in self._trained.values())
        self.steps, self._updating = 0, False

    @property
    def can_save_alone(self) -> bool:
        """Whether this process holds the whole state, as it stood after `steps` steps."""
        return not (self._replicas.sharded or self._updating)

    def step(self, draws: Sequence[Draw], rate: float) -> dict[str, float]:
        """One update; returns each term's loss. A loss or gradient that is not finite changes nothing, and raises."""
        parts = []
        for batch, last in self._load(draws):
            with self._replicas.accumulating(last):
                losses = self._replicas.call(batch)
                # Each process holds a part of the mean, and their gradients are averaged, not added.
                (self.objective.total(losses) * self._accelerator.num_processes).backward()
            parts.append(torch.stack(list(losses.values())).detach())
        norm = whole(torch.nn.utils.clip_grad_norm_(self._trained.values(), self._clip))
        totals = self._add_up(parts)
        if not torch.tensor([norm.item(), *totals.values()]).isfinite().all():
            self.consensus.failed = True  # all processes hold these same numbers
            raise IVCoTError(
                f"A loss or gradient is not finite (losses {totals}, gradient norm {norm.item()}) "
                f"in the batch that starts with {draws[0].entry.name!r}. The last save is intact. Check the model and "
                "the data, or start a new run with a lower --learning-rate."
            )
        self._optimizer.param_groups[0]["lr"] = rate
        self._updating = True
        self._optimizer.step()
        self.steps, self._updating = self.steps + 1, False
        self._optimizer.zero_grad(set_to_none=not self._replicas.bucketed)
        return totals

    @torch.no_grad()
    def evaluate(self, draws: Sequence[Draw]) -> dict[str, float]:
        return self._add_up([torch.stack(list(self.objective(batch).values())) for batch, _ in self._load(draws)])

    def trained_weights(self) -> Weights:
        return self._replicas.gather(self._trained)

    def moments(self, moment: str) -> Weights:
        return self._replicas.gather({name: self._optimizer.state[w][moment] for name, w in self._trained.items()})

    @torch.no_grad()
    def restore(self, save: dict[str, Weights], step: int) -> None:
        state = {}
        for index, (name, weight) in enumerate(self._trained.items()):
            weight.copy_(laid_out_like(save["weights"][name].reshape(weight.shape), weight))
            moments = {moment: laid_out_like(save[moment][name], weight) for moment in MOMENT_FILES}
            state[index] = {"step": torch.tensor(float(step)), **moments}
        self._optimizer.load_state_dict({**self._optimizer.state_dict(), "state": state})
        self.steps = step

    def _load(self, draws: Sequence[Draw]) -> list[tuple[Batch, bool]]:
        """All before the first pass, which would wait for a process that cannot read its samples."""
        with self.consensus.sharing_errors():
            return list(self._loader(draws))

    def _add_up(self, parts: list[Tensor]) -> dict[str, float]:
        totals = self._accelerator.reduce(torch.stack(parts).sum(dim=0), "sum")
        return dict(zip(self.objective.terms, totals.tolist(), strict=True))
