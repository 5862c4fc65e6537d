"""What the zoo's libraries share: how a model is described, and random inputs and weights."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import nn


@dataclass
class Entry:
    build: Callable[[], nn.Module]
    draw: Callable[[int], tuple]  # Arguments for forward with that many samples. It is called after `build`.
    shared: tuple[str, ...] = ()  # The inputs that a ranking request gives once for all its candidates.


def ids(count, *shape, least=0):
    return torch.randint(least, count, shape)


def histories(samples, length, count, *, shortest=1, first_is_full=False):
    """Lists of ids that are padded with zeros on the right, and their lengths."""
    lengths = ids(length + 1, samples, least=shortest)
    if first_is_full:
        lengths[0] = length
    return ids(count, samples, length, least=1) * (torch.arange(length) < lengths[:, None]), lengths


def randomize(model):
    """The libraries start from weights so small that every score is about the last bias, which would hide faults."""
    for module in model.modules():
        for weight in module.parameters(recurse=False):
            if not weight.is_floating_point():
                continue
            if isinstance(module, (nn.Embedding, nn.EmbeddingBag)):
                weight.normal_(0, 0.3)
                if module.padding_idx is not None:
                    weight[module.padding_idx] = 0
            elif weight.dim() <= 1:
                weight.add_(torch.randn_like(weight) * 0.1)
            elif weight.shape[-1] == 1:
                weight.normal_(0, weight.numel() ** -0.5)
            else:
                weight.normal_(0, min(0.5, weight[0].numel() ** -0.5))
        if getattr(module, "running_mean", None) is not None:
            module.running_mean.normal_(0, 0.1)
            module.running_var.uniform_(0.5, 1.5)
    return model
