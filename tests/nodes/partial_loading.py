"""Load each part with room for a fraction of its weights. Run in ComfyUI's folder, with `pack` importable."""

import importlib
import sys
from pathlib import Path

sys.path.insert(0, ".")
importlib.import_module("comfy.options").enable_args_parsing()
torch = importlib.import_module("torch")
native = importlib.import_module("pack.nodes.native")
offloading = importlib.import_module("pack.nodes.native.offloading")
CPU = torch.device("cpu")


def outputs(device, share, lora=None, **formats):
    model, encoder, vae = native.load_into_comfy("demo", [Path()], **formats)
    if lora:
        model, _ = importlib.import_module("comfy.sd").load_lora_for_models(model, None, lora, 1, 0)
    cascade = encoder._before_pass.args[0]
    for patcher in (model, cascade, vae.patcher):
        patcher.load_device = device
        patcher.patch_model(device, lowvram_model_memory=share * patcher.model_size())
        assert patcher.model.model_lowvram == bool(share)
    offloading.bring_loose_weights(cascade.model, device)
    model.pre_run()
    queries = cascade.model.connect(cascade.model.semantic_inputs[None])
    if device.type == "cpu":  # the language model inspects its mask, which has no values on the meta device
        queries = torch.cat(cascade.model([[1, 2, 3]]), dim=1)
    latents = torch.ones(1, vae.latent_channels, 8, 8, device=device)
    velocity = model.model.diffusion_model.denoiser(latents, torch.ones(1, device=device), queries)
    offloading.bring_loose_weights(vae.first_stage_model, device)
    return vae.first_stage_model.autoencoder.decoder(velocity)


def small_card(_, inputs):
    if max(inputs[0].shape[2:]) > 80:
        raise torch.OutOfMemoryError


with torch.inference_mode():
    for formats in ({}, {"fp8": True}, {"int8": True}):
        whole = outputs(CPU, 0, **formats)
        assert whole.dtype == torch.float32  # although float16 was asked for, in which Sana draws black
        assert torch.equal(outputs(CPU, 0.2, **formats), whole)
        # The meta device stands for the card: any weight left behind makes an operation fail.
        assert outputs(torch.device("meta"), 0.2, **formats).shape == (1, 3, 64, 64)

    torch.manual_seed(0)
    lora = {
        f"transformer_blocks.{block}.attn2.to_v.lora_{factor}.weight": 0.2 * torch.randn(shape)
        for block in range(6)
        for factor, shape in (("A", (4, 96)), ("B", (96, 4)))
    }
    exact = outputs(CPU, 0, lora)
    assert (outputs(CPU, 0.2, lora, int8=True) - exact).norm() < (whole - exact).norm() / 3

    # A VAE of DC-AE's size is previewed through a linear map, in which red must still be the reddest.
    importlib.import_module("pack.nodes.native.latent_format")._MOST_WEIGHTS_TO_DECODE = 0
    model, _, vae = native.load_into_comfy("demo", [Path()])
    picture, space = torch.ones(1, 64, 64, 3), model.model.latent_format
    picture[:, 24:40, 24:40, 1:] = 0.1
    colours = space.process_in(vae.encode(picture))[0].movedim(0, -1) @ torch.tensor(space.latent_rgb_factors)
    assert (colours[3:5, 3:5] + torch.tensor(space.latent_rgb_factors_bias)).argmax(dim=-1).eq(0).all()

    latents = torch.randn(1, 8, 24, 32)
    whole = vae.decode(latents)
    vae.first_stage_model.autoencoder.decoder.conv_out.register_forward_pre_hook(small_card)
    torch.testing.assert_close(vae.decode(latents), whole, atol=1e-4, rtol=0)
