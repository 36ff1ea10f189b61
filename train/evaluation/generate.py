"""Drawing the pictures that a benchmark's folder lacks, shared out among processes."""

from itertools import chain
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from PIL import Image
from tqdm import tqdm

from ivcot_core.files import flush_to_disk
from ivcot_core.pipeline import IVCoT
from ivcot_core.runtime.devices import default_dtype

from .geneval.prompts import GENEVAL, write_metadata
from .picture_sets import RECORD_FILE, Manifest, PromptLists, claim, picture_seed, read_manifest, refuse_other_files
from .sampling import Sampling


def dtype_for(benchmark: str, out: Path, device: torch.device) -> torch.dtype | None:
    """A folder that was begun in float32 goes on so, where the device's default has since become another."""
    if default_dtype(device) == torch.float32 or not (out / RECORD_FILE).exists():
        return None
    return torch.float32 if read_manifest(out, benchmark).settings.get("dtype") == str(torch.float32) else None


def _save(picture: Image.Image, path: Path, staged: Path) -> None:
    """Unlike `atomic_write`, this keeps the unfinished file out of the folder that the scorer lists."""
    picture.save(staged, "PNG")
    flush_to_disk(staged)
    path.parent.mkdir(parents=True, exist_ok=True)
    staged.replace(path)


def _draw_share(
    model: IVCoT, jobs: list[tuple[Path, str, int]], options: dict[str, Any], out: Path, accelerator: Accelerator
) -> None:
    """One picture at a time: a batch's size changes the kernels, and with them the rounding."""
    rank = accelerator.process_index
    missing = [job for job in jobs[rank :: accelerator.num_processes] if not job[0].exists()]
    for path, text, seed in tqdm(missing, unit="picture", disable=rank > 0, mininterval=1):
        _save(model.generate(text, seed=seed, **options)[0], path, out / f".picture-{rank}.partial")


def draw(
    benchmark: str,
    lists: PromptLists,
    model: IVCoT,
    label: str,
    sampling: Sampling,
    out: Path,
    accelerator: Accelerator,
) -> None:
    """Every process calls this. When it returns, all the pictures are in `out`."""
    jobs = [
        (out / path, prompt.text, picture_seed(sampling.seed, name, index, number))
        for name, prompts in lists.items()
        for index, prompt in enumerate(prompts)
        for number, path in enumerate(prompt.pictures)
    ]
    options = sampling.options(model.description)
    for prompt in chain(*lists.values()):
        model.network.tokenizer.check(prompt.text, prompt.place)
    if accelerator.is_main_process:
        about = model.description
        weights = model.network.fingerprint(f" {about.vae.fingerprint} {about.cascaded} {about.flow_shift}")
        settings: dict[str, Any] = {"benchmark": benchmark, "model": weights, "dtype": str(model.dtype)}
        settings |= {"pictures": len(next(chain(*lists.values())).pictures), "seed": sampling.seed, **options}
        entries = {name: [prompt.entry for prompt in prompts] for name, prompts in lists.items()}
        claim(out, Manifest(label, settings, entries))
        refuse_other_files(path for path, _, _ in jobs)
        if benchmark == GENEVAL:
            write_metadata(out, lists[GENEVAL])
    accelerator.wait_for_everyone()
    _draw_share(model, jobs, options, out, accelerator)
    accelerator.wait_for_everyone()
    accelerator.print(f"All {len(jobs):,} pictures are in {out}.")
