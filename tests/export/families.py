"""Recommenders of every family that must export unchanged, for tests and benchmarks.

`FAMILIES[name]()` gives a Family. TorchRec and torchao are imported only by the families that need them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

USERS, ITEMS = 700, 300
HISTORY = 12
DENSE = 13
KEYS = [f"f{at}" for at in range(8)]


@dataclass
class Family:
    model: nn.Module
    inputs: Callable[[int], dict]  # Forward's arguments by name and in order, for a batch size.
    options: dict = field(default_factory=dict)  # For export.
    shared: tuple[str, ...] = ()  # The inputs, or jagged keys, that describe the user and not the candidate.
    is_int8: bool = False


def mlp(*sizes, activation=nn.ReLU):
    layers = [part for pair in pairwise(sizes) for part in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


def trained(model):
    """Moves the parameters and statistics that start as zeros or ones, behind which a fault could hide."""
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            if tensor.is_floating_point() and tensor.unique().numel() == 1:
                tensor += 0.2 * (torch.rand_like(tensor) if name.endswith("var") else torch.randn_like(tensor))
    return model.eval()


def ids(count, *shape):
    return torch.randint(count, shape)


def histories(batch):
    """Lists of items, padded with zeros after at least one."""
    return (1 + ids(ITEMS - 1, batch, HISTORY)) * (torch.arange(HISTORY) <= ids(HISTORY, batch, 1))


def user_and_item(batch):
    return {"user": ids(USERS, batch), "item": ids(ITEMS, batch)}


# TorchRec


def collection(dim=32, weighted=False):
    from torchrec import EmbeddingBagCollection, EmbeddingBagConfig, PoolingType

    configs = [EmbeddingBagConfig(USERS, dim, f"t_{key}", feature_names=[key]) for key in KEYS[:-2]]
    configs.append(EmbeddingBagConfig(USERS, dim, "t_both", feature_names=KEYS[-2:]))
    if not weighted:
        configs[2].pooling = PoolingType.MEAN
    bags = EmbeddingBagCollection(configs, is_weighted=weighted)
    for weight in bags.parameters():
        nn.init.normal_(weight, std=0.3)
    return bags


def torchrec_inputs(batch):
    from torchrec import KeyedJaggedTensor

    lengths = ids(4, len(KEYS) * batch)
    count = int(lengths.sum())
    sparse = KeyedJaggedTensor(keys=KEYS, values=ids(USERS, count), lengths=lengths, weights=torch.rand(count))
    return {"dense_features": torch.randn(batch, DENSE), "sparse_features": sparse}


def torchrec_model(name, bags):
    from torchrec.models import deepfm, dlrm

    model = {
        "dlrm": lambda: dlrm.DLRM(bags, DENSE, [256, 128, 32], [256, 128, 1]),
        "dcn": lambda: dlrm.DLRM_DCN(bags, DENSE, [128, 32], [256, 128, 1], 2, 64),
        "projection": lambda: dlrm.DLRM_Projection(bags, DENSE, [64, 32], [64, 1], [64, 128], [64, 96]),
        "deepfm": lambda: deepfm.SimpleDeepFMNN(DENSE, bags, 256, 256),
    }[name]()
    return trained(model)


def torchrec_family(name, quantized=False, weighted=False):
    from torchrec.inference.modules import quantize_inference_model

    model = torchrec_model(name, collection(weighted=weighted))
    if quantized:
        model = quantize_inference_model(model, per_table_weight_dtype={"t_f1": torch.quint4x2})
    return Family(model, torchrec_inputs, {} if quantized else {"bits": 4}, ("dense_features", *KEYS[:5]))


# Plain PyTorch


class MatrixFactorisation(nn.Module):
    def __init__(self):
        super().__init__()
        self.users, self.items = nn.Embedding(USERS, 24), nn.Embedding(ITEMS, 24)
        self.user_bias, self.item_bias = nn.Embedding(USERS, 1), nn.Embedding(ITEMS, 1)
        self.mean = nn.Parameter(torch.tensor(3.5))

    def forward(self, user, item):
        match = (self.users(user) * self.items(item)).sum(1)
        return match + self.user_bias(user).squeeze() + self.item_bias(item).squeeze() + self.mean


class TwoTowers(nn.Module):
    def __init__(self):
        super().__init__()
        self.users, self.items = nn.Embedding(USERS, 64), nn.Embedding(ITEMS, 64)
        self.seen = nn.EmbeddingBag(ITEMS, 64, mode="sum")
        self.tags = nn.EmbeddingBag(40, 32, mode="mean", padding_idx=0)
        self.user_tower = nn.Sequential(
            nn.Linear(132, 256), nn.BatchNorm1d(256), nn.ReLU(), nn.Dropout(), nn.Linear(256, 64)
        )
        self.item_tower = nn.Sequential(nn.Linear(96, 256), nn.LayerNorm(256), nn.GELU(), nn.Linear(256, 64))

    def forward(self, user, profile, seen, offsets, ratings, item, tags):
        taste = self.seen(seen, offsets, ratings / 5)
        query = functional.normalize(self.user_tower(torch.cat([self.users(user), taste, profile], 1)))
        key = functional.normalize(self.item_tower(torch.cat([self.items(item), self.tags(tags)], 1)))
        return {"score": (query * key).sum(-1) / 0.05, "query": query}


def two_tower_inputs(batch):
    lengths = ids(6, batch)
    count = int(lengths.sum())
    return {
        "user": ids(USERS, batch),
        "profile": torch.randn(batch, 4),
        "seen": ids(ITEMS, count),
        "offsets": lengths.cumsum(0) - lengths,
        "ratings": 5 * torch.rand(count),
        "item": ids(ITEMS, batch),
        "tags": ids(40, batch, 3) * ids(2, batch, 3),
    }


class NCF(nn.Module):
    def __init__(self):
        super().__init__()
        self.factors = nn.ModuleList([nn.Embedding(USERS, 8), nn.Embedding(ITEMS, 8)])
        self.features = nn.ModuleList([nn.Embedding(USERS, 32), nn.Embedding(ITEMS, 32)])
        self.layers, self.head = mlp(64, 32, 16, activation=partial(nn.LeakyReLU, inplace=True)), nn.Linear(24, 1)

    def forward(self, user, item):
        deep = self.layers(torch.cat([self.features[0](user), self.features[1](item)], -1))
        return self.head(torch.cat([self.factors[0](user) * self.factors[1](item), deep], -1)).sigmoid().view(-1)


class WideAndDeep(nn.Module):
    """Its ids are 64-bit hashes."""

    def __init__(self):
        super().__init__()
        self.wide = nn.EmbeddingBag(1009, 1, mode="sum")
        self.fields = nn.Embedding(3 * 101, 16)
        self.words = nn.EmbeddingBag(503, 16, mode="max", include_last_offset=True)
        self.register_buffer("starts", torch.arange(3) * 101)
        self.deep = mlp(66, 64, 1)

    def forward(self, features, words, bounds):
        hashes = features["hashes"]
        crossed = (hashes * 6364136223846793005 + 1442695040888963407) ^ (hashes.roll(1, 1) >> 29)
        fields = self.fields(hashes % 101 + self.starts).flatten(1)
        deep = torch.cat([fields, self.words(words % 503, bounds), features["counts"].log1p()], 1)
        return self.wide(crossed % 1009) + self.deep(deep)


def wide_and_deep_inputs(batch):
    hashes = partial(torch.randint, -(2**63), 2**63 - 1)
    bounds = functional.pad(ids(4, batch).cumsum(0), (1, 0))
    features = {"hashes": hashes((batch, 3)), "counts": ids(1000, batch, 2).float()}
    return {"features": features, "words": hashes((int(bounds[-1]),)), "bounds": bounds}


class RawFeatures(nn.Module):
    """Its features differ in size by 1e6, and its weights make up for that."""

    SIZES = torch.logspace(-2, 4, 8)

    def __init__(self):
        super().__init__()
        self.items, self.layers = nn.Embedding(ITEMS, 16), mlp(24, 64, 32, 1)
        self.norm, self.side = nn.BatchNorm1d(8), nn.Linear(8, 1)
        self.layers[0].weight.data[:, :8] /= self.SIZES
        self.norm.running_mean, self.norm.running_var = self.SIZES / 2, self.SIZES**2 / 12

    def forward(self, raw, item):
        return self.layers(torch.cat([raw, self.items(item)], 1)) + self.side(self.norm(raw))


class MixtureOfExperts(nn.Module):
    def __init__(self):
        super().__init__()
        self.users, self.items = nn.Embedding(USERS, 16), nn.Embedding(ITEMS, 16)
        self.experts = nn.ModuleList(mlp(32, 48, 24, activation=nn.SiLU) for _ in range(3))
        self.more_experts = nn.Parameter(torch.randn(2, 32, 24) / 6)
        self.gates = nn.ModuleList(nn.Linear(32, 5) for _ in range(2))
        self.towers = nn.ModuleList(mlp(24, 16, 1, activation=nn.Tanh) for _ in range(2))

    def forward(self, user, item):
        x = torch.cat([self.users(user), self.items(item)], 1)
        experts = torch.stack([expert(x) for expert in self.experts], 1)
        experts = torch.cat([experts, torch.einsum("bi,eio->beo", x, self.more_experts)], 1)
        mixed = (torch.einsum("be,beo->bo", gate(x).softmax(-1), experts) for gate in self.gates)
        click, watch = (tower(x) for tower, x in zip(self.towers, mixed, strict=True))
        return click.sigmoid(), functional.softplus(watch)


class HistoryAttention(nn.Module):
    """Weighs the history by the candidate, once as DIN does and once with nn.MultiheadAttention."""

    def __init__(self):
        super().__init__()
        self.items = nn.Embedding(ITEMS, 16, padding_idx=0)
        self.weigh, self.head = mlp(64, 36, 1, activation=nn.PReLU), mlp(48, 32, 1)
        self.attention = nn.MultiheadAttention(16, 2)

    def forward(self, history, item):
        past, target = self.items(history), self.items(item)
        query = target.unsqueeze(1).expand_as(past)
        weights = self.weigh(torch.cat([query, past, query - past, query * past], -1)).squeeze(-1)
        weights = weights.masked_fill(history == 0, -math.inf).softmax(1)
        by_time = past.transpose(0, 1)
        attended, _ = self.attention(target[None], by_time, by_time, key_padding_mask=history == 0)
        return self.head(torch.cat([torch.bmm(weights[:, None], past)[:, 0], attended[0], target], 1))


class SASRec(nn.Module):
    """Scores every item as the next, with a head that is tied to the table."""

    def __init__(self):
        super().__init__()
        self.items, self.positions = nn.Embedding(ITEMS, 32, padding_idx=0), nn.Embedding(HISTORY, 32)
        layer = nn.TransformerEncoderLayer(32, 2, 64, activation="gelu", batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, nn.LayerNorm(32))

    def forward(self, history):
        batch, length = history.shape
        x = self.items(history) + self.positions(torch.arange(length).expand(batch, -1))
        future = torch.ones(length, length, dtype=torch.bool).triu(1)
        x = self.encoder(x, mask=future, src_key_padding_mask=history == 0)
        return x[torch.arange(batch), (history != 0).sum(1) - 1] @ self.items.weight.T


class GraphConvolution(nn.Module):
    """LightGCN, whose vectors are means over the neighbours in a sparse graph."""

    def __init__(self):
        super().__init__()
        self.users, self.items = nn.Embedding(USERS, 16), nn.Embedding(ITEMS, 16)
        self.edges = (torch.rand(USERS + ITEMS, USERS + ITEMS) < 0.01).to_sparse() * 0.1

    def forward(self, user, item):
        layers = [torch.cat([self.users.weight, self.items.weight])]
        for _ in range(2):
            layers.append(torch.sparse.mm(self.edges, layers[-1]))
        users, items = torch.stack(layers).mean(0).split([USERS, ITEMS])
        return (users[user] * items[item]).sum(1)


class ListsByLength(nn.Module):
    def __init__(self):
        super().__init__()
        self.seen = nn.EmbeddingBag(ITEMS, 8, mode="sum")

    def forward(self, seen, counts):
        return self.seen(seen, counts.cumsum(0) - counts) / (counts[:, None] + 1).sqrt()


def lists_by_length(batch):
    counts = ids(5, batch)
    return {"seen": ids(ITEMS, int(counts.sum())), "counts": counts}


# Statically quantized


class Thumbnails(nn.Module):
    """Has every int8 operator, with the stubs that eager quantization needs or without."""

    def __init__(self, eager=False):
        super().__init__()
        self.users = nn.Embedding(USERS, 8)
        self.first, self.relu, self.second = (
            nn.Conv2d(3, 8, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(8, 8, 3, padding=1, groups=2),
        )
        self.layers = mlp(8 * 8 * 8, 32, 8)
        self.enter, self.leave, self.adder = nn.Identity(), nn.Identity(), None
        if eager:
            self.enter, self.leave = torch.ao.quantization.QuantStub(), torch.ao.quantization.DeQuantStub()
            self.adder = torch.ao.nn.quantized.FloatFunctional()

    def forward(self, user, image):
        x = self.relu(self.first(self.enter(image)))
        x = self.adder.add(x, self.second(x)) if self.adder else x + self.second(x)
        x = self.layers(functional.interpolate(x, scale_factor=2.0).flatten(1))
        return (self.leave(x) * self.users(user)).sum(1)


def thumbnail_inputs(batch):
    return {"user": ids(USERS, batch), "image": torch.randn(batch, 3, 8, 8)}


def quantized_eagerly(model, example):
    from torch.ao import quantization

    model.qconfig, model.users.qconfig = quantization.get_default_qconfig("fbgemm"), None
    prepared = quantization.prepare(quantization.fuse_modules(model, ["first", "relu"]))
    prepared(*example)
    return quantization.convert(prepared)


def quantized_by_fx(model, example):
    from torch.ao.quantization import get_default_qconfig_mapping, quantize_fx

    mapping = get_default_qconfig_mapping("fbgemm").set_object_type(nn.Embedding, None).set_object_type(torch.mul, None)
    prepared = quantize_fx.prepare_fx(model, mapping, example)
    prepared(*example)
    return quantize_fx.convert_fx(prepared)


def quantized_by_pt2e(model, example):
    from torchao.quantization.pt2e import quantize_pt2e
    from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

    program = torch.export.export(model, example, dynamic_shapes=[{0: torch.export.Dim.AUTO}] * len(example))
    quantizer = x86.X86InductorQuantizer().set_global(x86.get_default_x86_inductor_quantization_config())
    prepared = quantize_pt2e.prepare_pt2e(program.module(), quantizer)
    prepared(*example)
    return quantize_pt2e.convert_pt2e(prepared)


def int8_family(quantize):
    model = quantize(Thumbnails(eager=quantize is quantized_eagerly).eval(), tuple(thumbnail_inputs(64).values()))
    return Family(model, thumbnail_inputs, shared=("user",), is_int8=True)


TORCHREC_MODELS = ("dlrm", "dcn", "projection", "deepfm")
PLAIN_FAMILIES = {
    "factorisation": lambda: Family(trained(MatrixFactorisation()), user_and_item, shared=("user",)),
    "two-towers": lambda: Family(
        trained(TwoTowers()), two_tower_inputs, {"bits": 4}, ("user", "profile", "seen", "offsets", "ratings")
    ),
    "ncf": lambda: Family(trained(NCF()), user_and_item, {"bits": 2, "tensors": False}, ("user",)),
    "wide-and-deep": lambda: Family(trained(WideAndDeep()), wide_and_deep_inputs, shared=("words", "bounds")),
    "raw-features": lambda: Family(
        trained(RawFeatures()),
        lambda batch: {"raw": torch.rand(batch, 8) * RawFeatures.SIZES, "item": ids(ITEMS, batch)},
    ),
    "experts": lambda: Family(trained(MixtureOfExperts()), user_and_item, {"bits": 16}, ("user",)),
    "history-attention": lambda: Family(
        trained(HistoryAttention()),
        lambda batch: {"history": histories(batch), "item": ids(ITEMS, batch)},
        shared=("history",),
    ),
    "sasrec": lambda: Family(trained(SASRec()), lambda batch: {"history": histories(batch)}),
    "graph-convolution": lambda: Family(GraphConvolution(), user_and_item, {"bits": 32}, ("user",)),
    "lists-by-length": lambda: Family(ListsByLength(), lists_by_length),
    "no-table": lambda: Family(trained(mlp(DENSE, 32, 3)), lambda batch: {"input": torch.randn(batch, DENSE)}),
    "int8-eager": partial(int8_family, quantized_eagerly),
    "int8-fx": partial(int8_family, quantized_by_fx),
}
FAMILIES = {
    **{name: partial(torchrec_family, name) for name in TORCHREC_MODELS},
    **{f"{name}-quantized": partial(torchrec_family, name, quantized=True) for name in TORCHREC_MODELS},
    "dlrm-weighted": partial(torchrec_family, "dlrm", weighted=True),
    **PLAIN_FAMILIES,
    "int8-pt2e": partial(int8_family, quantized_by_pt2e),
}
