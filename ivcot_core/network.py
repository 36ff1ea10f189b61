"""A model's description, tokenizer and weights, put together."""

from functools import cached_property

from accelerate import init_empty_weights
from torch import nn

from .autoencoder import Autoencoder
from .cascade import Cascade
from .denoiser import Denoiser
from .description import Description
from .errors import IVCoTError
from .prompts import PromptTokenizer
from .queries import Origin
from .weights import Weights, assign, fingerprint


class Network(nn.Module):
    def __init__(self, description: Description, tokenizer: PromptTokenizer) -> None:
        super().__init__()
        self.description = description
        self.tokenizer = tokenizer
        self.cascade = Cascade(description)
        self.denoiser = Denoiser(description.transformer)
        self.vae = Autoencoder(description.vae.config)

    @classmethod
    def assemble(cls, description: Description, tokenizer: bytes, weights: Weights, source: str) -> "Network":
        """Build with no initialisation and adopt `weights` as they are. `tokenizer` is a tokenizer.json's content."""
        try:
            with init_empty_weights(include_buffers=False):
                network = cls(description, PromptTokenizer(tokenizer, description.vocabulary))
            channels = description.transformer["in_channels"], description.latent_channels
        except Exception as error:  # four libraries read these configs, each with exceptions of its own
            raise IVCoTError(
                f"A config or the tokenizer of {source} is damaged ({type(error).__name__}: {error}). "
                "Download it again."
            ) from error
        if channels[0] != channels[1]:
            raise IVCoTError(
                f"In {source} the transformer takes {channels[0]} latent channels but the VAE makes {channels[1]}. "
                "Use the VAE that the checkpoint was trained with."
            )
        assign(network, weights, source)
        return network.requires_grad_(False).eval()

    @cached_property
    def origin(self) -> Origin:
        """Identifies all that turns a prompt into queries."""
        own = {name: w for name, w in self.cascade.named_parameters() if not name.startswith("language_model.")}
        described = self.description
        return Origin(
            fingerprint(own, salt=described.language_model.fingerprint), described.kind, described.swap_steering
        )
