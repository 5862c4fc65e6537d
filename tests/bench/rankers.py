"""The whole models that are timed: the tests' families, with tables and histories of a realistic size.

`RANKERS[name]()` gives a Ranker. Its features are tensors by name, with a row for each sample.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from families import DENSE, TwoTowers, ids, torchrec_model, trained
from torch import nn
from torchrec import EmbeddingBagCollection, EmbeddingBagConfig, KeyedJaggedTensor, PoolingType
from torchrec.models.dlrm import DLRM

ROWS = 10_000
HISTORY = 20
USER_KEYS = ["history", *(f"user{at}" for at in range(5))]
ITEM_KEYS = [f"item{at}" for at in range(6)]
KEYS = USER_KEYS + ITEM_KEYS


@dataclass
class Ranker:
    model: nn.Module
    user: Callable[[], dict]  # One user's features.
    items: Callable[[int], dict]  # The features of that many candidates.
    keys: tuple[str, ...] = ()  # The features that go into one KeyedJaggedTensor, which is forward's last argument.

    def arguments(self, features):
        tensors = tuple(tensor for name, tensor in features.items() if name not in self.keys)
        if not self.keys:
            return tensors
        bags = [features[key].reshape(len(features[key]), -1) for key in self.keys]
        values = torch.cat([bag.flatten() for bag in bags])
        lengths = torch.cat([torch.full((len(bag),), bag.shape[1]) for bag in bags])
        return (*tensors, KeyedJaggedTensor(keys=list(self.keys), values=values, lengths=lengths))


def responsive(model):
    """PyTorch's first weights shrink the signal at each layer, until every score is about the last bias."""
    for module in model.modules():
        if isinstance(module, nn.Linear):
            nn.init.kaiming_normal_(module.weight)
        elif isinstance(module, (nn.Embedding, nn.EmbeddingBag)):
            nn.init.normal_(module.weight, std=0.3)
    return model


def torchrec_ranker(model_of, dim=32):
    configs = [EmbeddingBagConfig(ROWS, dim, f"t_{key}", feature_names=[key]) for key in KEYS]
    configs[KEYS.index("history")].pooling = PoolingType.MEAN
    return Ranker(
        responsive(model_of(EmbeddingBagCollection(configs))),
        lambda: {
            "dense_features": torch.randn(1, DENSE),
            **{key: ids(ROWS, 1, HISTORY) if key == "history" else ids(ROWS, 1) for key in USER_KEYS},
        },
        lambda count: {key: ids(ROWS, count) for key in ITEM_KEYS},
        tuple(KEYS),
    )


def awkward_dlrm(bags):
    """No layer's size is a multiple of 4, so none fills a kernel's tiles."""
    return trained(DLRM(bags, DENSE, [203, 77, 23], [301, 99, 1]))


class LargeTwoTowers(TwoTowers):
    """Takes histories of one length, as an ONNX graph without a loop must, and returns only the score."""

    def __init__(self):
        super().__init__()
        self.users, self.items = nn.Embedding(ROWS, 64), nn.Embedding(ROWS, 64)
        self.seen, self.tags = nn.EmbeddingBag(ROWS, 64, mode="sum"), nn.EmbeddingBag(ROWS, 32, mode="mean")

    def forward(self, user, profile, seen, ratings, item, tags):
        return super().forward(user, profile, seen, None, ratings, item, tags)["score"]


def two_tower_ranker():
    return Ranker(
        responsive(trained(LargeTwoTowers())),
        lambda: {
            "user": ids(ROWS, 1),
            "profile": torch.randn(1, 4),
            "seen": ids(ROWS, 1, HISTORY),
            "ratings": 5 * torch.rand(1, HISTORY),
        },
        lambda count: {"item": ids(ROWS, count), "tags": ids(ROWS, count, 3)},
    )


RANKERS = {
    **{name: partial(torchrec_ranker, partial(torchrec_model, name)) for name in ("dlrm", "dcn", "deepfm")},
    "two-towers": two_tower_ranker,
    "awkward-dlrm": partial(torchrec_ranker, awkward_dlrm, dim=23),
}
