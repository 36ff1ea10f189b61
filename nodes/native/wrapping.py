"""Wrapping a function of ComfyUI's, where it offers a model no hook. Other models' calls pass through untouched."""

import logging
from collections.abc import Callable
from functools import partial, update_wrapper
from types import ModuleType
from typing import Any


def wrap(module: ModuleType, name: str, wrapper: Callable[..., Any], loss: str) -> None:
    """`wrapper` takes the original function and then its arguments. `loss` says what happens without that function."""
    if original := getattr(module, name, None):
        setattr(module, name, update_wrapper(partial(wrapper, original), original))
    else:
        logging.warning("IV-CoT: this ComfyUI has no %s.%s, so %s.", module.__name__, name, loss)
