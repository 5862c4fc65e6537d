"""Small models that between them use every operator that the exporter lowers.

Each is given floats `x` of [N, 4, 6], ids `i` from 0 to 3 of [N, 3], and 64-bit hashes `h` of [N, 3].
"""

import math

import torch
from families import trained
from graph_case import Lambda
from torch import nn
from torch.nn import functional as fn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


def inputs(batch):
    return torch.randn(batch, 4, 6), torch.randint(4, (batch, 3)), torch.randint(-(2**63), 2**63 - 1, (batch, 3))


def written_in_parts(m, x, i, h):
    out = x.new_empty(len(x), 8)
    head = out[:, :3]
    out[:, :6], out[:, 6:] = x[:, 0], 2
    out[:, 1:4] += x[:, 1, :3]
    head.mul_(3)
    x = x.clone()
    x[x < 0], x[:, 1], x[:, [0, 3]] = 0.5, 0, x[:, 1:3] * 2
    return out, head, x.unsqueeze_(1), x.data + 1


def through_both(m, x, i, h):
    first, second = m.linear(torch.cat([x[:, 0], x[:, 1]])).chunk(2)
    return first - second


def top_experts(m, x, i, h):
    values, chosen = x.topk(2)
    return torch.full_like(x, -math.inf).scatter(-1, chosen, values).softmax(-1), x.sort(1, descending=True)[0]


def written_in_chunks(m, x, i, h):
    x = x * 2
    (left, right), middle = x.chunk(2, -1), x[..., 2:4]
    left.sigmoid_()
    right.add_(left).tanh_()
    return x, left, right, middle, x[..., :3]


def attention(m, x, i, h):
    heads = x.view(-1, 4, 2, 3).transpose(1, 2)
    mask = (x[:, None, None, :, 0] > 0) | (torch.arange(4) == 0)
    attend = fn.scaled_dot_product_attention
    return attend(heads, heads, heads, is_causal=True), attend(heads, heads, heads, mask, scale=0.3)


def written_at_indices(m, x, i, h):
    rows, ratings = samples(x).repeat_interleave(3), torch.zeros(1).repeat(len(x), 4)
    ratings.index_put_((rows, i.flatten()), x[:, 0, :3].flatten(), accumulate=True)
    marked, columns, cells = x.clone(), x.clone(), x.clone()
    marked[samples(x), i[:, 0] - 2] = 7
    columns[samples(x), :, i[:, 0]] = x[:, :, 5] * 2
    cells[samples(x)[:, None], i, i - 4] = -1
    return ratings, marked, columns, cells, x.index_add(1, torch.tensor([2, 0, 2]), x[:, 1:])


def chosen_by_masks(m, x, i, h):
    out, steps, ids = x.new_zeros(len(x), 4, 5), x.clone(), x.new_zeros(len(x), 6)
    is_kept, is_positive = i[:, 0] > 0, x[..., 0] > 0
    out[is_kept] = m.linear(x.masked_select(is_kept.view(-1, 1, 1)).view(-1, 4, 6))
    steps[is_positive] = x[is_positive].softmax(-1)
    ids[i[:, 0] > 1] = m.table(i[:, 0][i[:, 0] > 1] - 2)
    m.unused_loss = x[is_positive].mean()
    return out, steps, ids, x[torch.arange(4) == i[:, :1]]


def bags_by_masks(m, x, i, h):
    is_kept = i != 1
    counts, table = is_kept.sum(1), m.table.weight
    bounds, ids = fn.pad(counts.cumsum(0), (1, 0)), torch.where(is_kept, i, -1)[is_kept]
    return (
        m.bag(ids, counts.cumsum(0) - counts, x[:, 0, :3][is_kept]),
        *(fn.embedding_bag(ids, table, bounds, mode=mode, include_last_offset=True) for mode in ("mean", "max")),
    )


def packed(m, x, i, h):
    outputs, lengths = [], i[:, 0] + 1
    for layer in m.recurrent:
        sequences, states = layer(pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False))
        outputs += pad_packed_sequence(sequences, batch_first=True, padding_value=0.5, total_length=5)
        outputs += [state.transpose(0, 1) for state in (states if isinstance(states, tuple) else [states])]
    lengths, order = lengths.sort(descending=True)
    _, last = m.recurrent[0](pack_padded_sequence(x[order].transpose(0, 1), lengths))
    return *outputs, last[0][order.argsort()]


def narrow_integers(m, x, i, h):
    edges = torch.tensor([0, 127, 128, 255, 2**15, 2**31])[i + (h > 0) * 2]
    functions = (
        *(torch.abs, torch.neg, torch.sign),
        lambda n: torch.stack([n.amin(1), n.argmin(1), n.amax(1), n.argmax(1), *n.min(1), n.sum(1, dtype=n.dtype)], 1),
        lambda n: torch.cat([n.sort(1).values, n.cumsum(1, dtype=n.dtype), n // 3, n * n, n <= 127, n == -1], 1),
    )
    types = (torch.uint8, torch.int8, torch.int16, torch.int32)
    return tuple(function(edges.to(dtype)).long() % 1009 for dtype in types for function in functions)


def samples(x):
    return torch.arange(len(x))


def of_floats(*functions):
    return lambda m, x, i, h: tuple(function(x) for function in functions)


def of_hashes(*functions):
    """The remainder keeps every bit of the result in play, within what a float32 output holds."""
    return lambda m, x, i, h: tuple(function(h).long() % 10007 for function in functions)


FUNCTIONS = {
    "activations": of_floats(
        *(fn.relu6, fn.elu, fn.selu, fn.celu, fn.gelu, fn.silu, fn.mish, fn.softplus, fn.softsign, fn.logsigmoid),
        *(fn.hardtanh, fn.hardsigmoid, fn.hardswish, fn.leaky_relu, fn.tanhshrink, fn.glu),
        lambda x: fn.gelu(x, approximate="tanh"),
        lambda x: fn.softplus(x * 60, beta=2),
        lambda x: fn.threshold(x, 0.1, -2),
    ),
    "functions": of_floats(
        *(torch.sin, torch.cos, torch.erf, torch.exp2, torch.sign, torch.ceil, torch.trunc, torch.square, torch.neg),
        *(torch.log2, torch.log10, torch.rsqrt, torch.reciprocal, torch.isfinite),
        lambda x: (x * 1e-6).log1p(),
        lambda x: (x * 1e-6).expm1(),
        lambda x: ((x * 4).floor() / 2).round(),
        lambda x: x.log().nan_to_num(3),
        lambda x: x.sigmoid().logit(0.1),
        lambda x: x.atan2(x.flip(1)) + x.atan() + x.tanh().tan() + (x.tanh() / 2).asin() * 2 + (x.tanh() / 2).acos(),
    ),
    "arithmetic": of_floats(
        lambda x: 1 - x**3 + 2**x + x.abs() ** 1.5 + (x.abs() + 1) ** -2,
        lambda x: torch.add(x, x[:, :1], alpha=2) - torch.sub(x, 3, alpha=2),
        lambda x: x % 0.75 + x // 0.75 + x.fmod(0.75),
        lambda x: x.clamp(-0.5, 0.25) + x.clamp(min=x[..., :1]) + x.clamp_max(0) + torch.min(x, -x),
        lambda x: x.lerp(x * x, 0.3) + x.addcmul(x, x, value=2) + x.addcdiv(x, x.exp()),
        lambda x: x * torch.arange(6) + torch.ones(len(x), 4, 1),
        lambda x: x ** torch.tensor([3.0]),
        lambda x: x.double().float().long() * 0.5,
    ),
    "decomposed by PyTorch": of_floats(
        *(fn.hardshrink, fn.softshrink, torch.frac, torch.deg2rad),
        lambda x: torch.logaddexp(x, x.flip(2)) + x.abs().xlogy(x.exp()) + x.log().nansum(1, keepdim=True),
        lambda x: fn.interpolate(x[:, None], scale_factor=2.0, mode="bilinear"),
        lambda x: fn.pixel_shuffle(x.view(-1, 4, 2, 3), 2),
        lambda x: torch.linalg.cross(x[..., :3], x[..., 3:]),
        lambda x: fn.mse_loss(x, x.flip(1), reduction="none") + x.index_fill(1, torch.tensor([1]), 3),
    ),
    "order": of_floats(
        lambda x: torch.stack([x.log().argmax(2), x.log().argmin(2), x.log().max(2)[1], x.log().min(2)[1]], 1),
        lambda x: torch.cat([x.log().sort(stable=True, descending=down).indices for down in (False, True)], 1),
        lambda x: torch.cat([x.log().topk(3, 1, largest).values for largest in (False, True)], 1),
        lambda x: (x[:, 0, :1] * torch.arange(1.0, 700)).sin().topk(300).values,
        lambda x: x.round().sort(dim=1, stable=True).indices + (x > 0).max(1, keepdim=True).indices,
    ),
    "reductions in another type": of_floats(
        lambda x: (x * 3).sum(1, dtype=torch.int64) + (x * 3).prod(1, dtype=torch.int64),
        lambda x: (x * 3).cumsum(1, dtype=torch.int32) + x.relu().sum(1, keepdim=True, dtype=torch.bool),
        lambda x: (x * 3).long().mean(1, dtype=torch.float32),
    ),
    "narrow integers": narrow_integers,
    "one hot": lambda m, x, i, h: fn.one_hot(i, 4),
    "scatter": lambda m, x, i, h: torch.zeros(len(i), 4).scatter(1, i, 2.0).scatter_add(1, i, x[:, 0]),
    "buckets": of_floats(
        lambda x: (x * 40).round() / 10 // 0.1,
        lambda x: x * 1e9 % 60,
        lambda x: (x * 1e7).fmod(-7.3),
        lambda x: x * 1e5 % (x[..., :1].abs() + 0.5) + 7 // x.abs().clamp(min=0.1) + x // -0.3,
        lambda x: (x[:, 0, :1] * 0 + 2.0 ** torch.arange(-30, 31)).log2().floor(),
        lambda x: (x[:, 0, :1] * 0 + torch.tensor([10.0**power for power in range(11)])).log10().floor(),
        lambda x: (x.relu() * 1e30).log2(),
    ),
    "pooling": of_floats(
        lambda x: fn.max_pool1d(x, 6) + fn.avg_pool1d(x, 6) + fn.adaptive_max_pool1d(x, 1),
        lambda x: fn.max_pool2d(x[:, None], (2, 3), (1, 2), padding=1, dilation=(2, 1)),
        lambda x: fn.avg_pool1d(x, 3, 2, 1) + fn.avg_pool1d(x, 3, 2, 1, count_include_pad=False),
        lambda x: fn.avg_pool2d(x[:, None], 2, divisor_override=3) + fn.adaptive_avg_pool2d(x[:, None], (2, 3)),
        lambda x: fn.adaptive_avg_pool2d(x[:, None], (3, 4)) + fn.adaptive_max_pool2d(x[:, None], (3, 4)),
    ),
    "logic": lambda m, x, i, h: (
        torch.where((x > 0) & ~(x >= 1) | (x <= -1), x, 0.0),
        (i == 1) ^ (i != 2),
        torch.logical_or(i, i < 0) + torch.logical_and(x[:, 0, :3], i) + torch.logical_xor(i, i > 1),
        (x > 1).any(-1),
        (i > 0).all(1, keepdim=True),
        torch.bucketize(x, torch.tensor([-1.0, 0.0, 0.5])),
        torch.searchsorted(torch.tensor([0, 2, 2]), i, side="right") + torch.searchsorted(i.cumsum(1), i),
        torch.isin(i, torch.tensor([1, 3])) + 2 * torch.isin(i, torch.tensor([0]), invert=True),
        x.tril() + x.triu(2),
    ),
    "integers": of_hashes(
        *(torch.abs, torch.relu, torch.neg, torch.bitwise_not),
        lambda h: h * 0x2545F4914F6CDD1D + (h << 7) - (h >> 33) ^ h,
        lambda h: (h & 0xFFFF) + (h & 0x7FFFFFFFFFFFFFFF),
        lambda h: h // -7 + h.div(1000, rounding_mode="trunc") + h.fmod(11) + h % -13,
        lambda h: h.int() * 40503,
        lambda h: h.sum(1) + h.amax(1) + h.min(1).values + h.prod(1),
        lambda h: h.cumsum(1).clamp(-(2**62), 2**61),
    ),
    "float functions of integers": lambda m, x, i, h: (
        *(power % 10007 for power in (h.round(), 2 ** (h % 80 - 8), 3 ** (h % 40), 1 ** (i - 2), 5 ** (i.int() * 4))),
        m.table(i.round()) + m.table(2**i),
        (i - 2).exp2(),
        (i > 1).sign(),
    ),
    "reductions": of_floats(
        lambda x: x.sum((1, 2)) + x.mean((-1, -2)) + x.amin((1, 2)),
        lambda x: x.var(1) + x.std(1, correction=0) + torch.var_mean(x, 1)[1] + x.prod(1) + x.logsumexp(1),
        lambda x: x.norm(dim=-1) + x.norm(1, -1) + x.norm(math.inf, -1) + x.norm(3, -1),
        lambda x: x.max(1).values + x.max(1).indices + x.argmin(1) + x.relu().count_nonzero(1),
        lambda x: x.softmax(1) + x.log_softmax(-1) + x.cumsum(2) + fn.normalize(x, dim=1),
        lambda x: fn.cosine_similarity(x[:, 0], x[:, 1]) + fn.pairwise_distance(x[:, 2], x[:, 3]),
        lambda x: torch.cdist(x[:, :1], x[:, 1:]) + torch.cdist(x[:, :1], x[:, 1:], p=1),
        lambda x: x.permute(1, 2, 0).sum(0).mean(0),
    ),
    "arranging": of_floats(
        lambda x: x[:, 1:, ::2].mT.reshape(-1, 9),
        lambda x: x[:, -1, None].expand(-1, 3, -1),
        lambda x: x.flip(1).roll(2, 2).repeat(1, 2, 1).repeat_interleave(2, 2),
        lambda x: x[:, [0, 0, 3]] + x.index_select(1, torch.tensor([2, 1, 1])),
        lambda x: x[:, [0, 1, 2], [5, 4, 4]] + x.diagonal(0, 1, 2)[:, :3],
        lambda x: x.unfold(2, 3, 2),
        lambda x: x.masked_select(torch.ones(4, 6).triu(1) > 0).view(len(x), -1),
        lambda x: fn.pad(x, (1, -2, 0, 1), value=3),
        lambda x: fn.pad(x, (2, 1), mode="reflect"),
        lambda x: torch.stack(x.unbind(1)[::-1]).transpose(0, 1),
        lambda x: torch.cat([*x.split([1, 0, 5], 2)[::-1], x.new_ones(len(x), 4, 2), x > 0], -1),
        lambda x: x.transpose(0, 1).reshape(-1, 6).exp().view(4, -1, 3).reshape(4, -1, 6).transpose(0, 1),
        lambda x: fn.interpolate(x[:, None], scale_factor=2.0),
    ),
    "indexing": lambda m, x, i, h: (
        x[samples(x), i[:, 0] - 2],
        x[samples(x)[:, None], i],
        x[samples(x), :, i[:, 0]],
        x.transpose(0, 1)[i[:, 1], samples(x)],
        x.gather(1, i[..., None].expand(-1, -1, 5)),
        m.linear.weight[i] + m.linear.weight.index_select(0, i.flatten()).view(-1, 3, 6),
        m.linear.weight[:, i].movedim(0, -1),
        m.cube[i, i.flip(1) - 3] + m.cube[i, 0, :] + x[samples(x)[:, None], i, i + 1][..., None],
    ),
    "products": lambda m, x, i, h: (
        x @ x.mT,
        x @ m.linear.weight.T + m.linear(x.transpose(0, 1)).transpose(0, 1),
        m.linear.weight @ x.mT,
        (m.linear.weight @ x[:, 0].T).T,
        x @ m.linear.weight[0],
        torch.einsum("bfd,fde->bfe", x, m.cube),
        torch.einsum("bfd,bgd->bfg", x, x) + torch.baddbmm(x[..., :4], x, x.mT, beta=0.5, alpha=2),
        torch.einsum("bfd,fde->bfe", x.repeat(1, 1, 2), m.heads),
        x.repeat(1, 1, 2)[:, None] @ m.heads,
        m.bilinear(x[:, 0], x[:, 1]),
        torch.sparse.mm(m.linear.weight.relu().to_sparse(), x[:, 0].T).T,
    ),
    "layers": lambda m, x, i, h: (
        *(layer(x) for layer in m.layers),
        m.image(x.view(-1, 2, 3, 4)),
        m.volume(x.view(-1, 2, 2, 2, 3)),
        *(layer(x)[0] for layer in m.recurrent),
    ),
    "tables": lambda m, x, i, h: (
        m.table.weight[i - 2] + fn.embedding(i, m.table.weight) + m.table(i.int()),
        x + m.table.weight[:4] + m.table(torch.arange(4)) + m.table.weight[2] + m.table.weight[1:5, :1],
        x + m.table.weight[:4].expand(len(x), -1, -1).contiguous() + m.table.weight[:4].repeat(len(x), 1, 1),
        x @ m.table.weight[1:].T,
        fn.linear(x.transpose(0, 1), m.table.weight, m.cube.flatten()[:9]).transpose(0, 1),
        x[:, 0] @ fn.normalize(m.table.weight).T,
        (m.table.weight @ x[:, 0].T).T,
        m.table.weight[3].expand(len(x), -1),
        torch.cat([m.table.weight[:2].expand(len(x), -1, -1), x], 1),
        x.mT * m.table.weight[2:6].T,
    ),
    "bags": lambda m, x, i, h: (
        m.bag(i, per_sample_weights=x[:, 0, :3]),
        m.bag(i.flatten(), samples(x) * 3),
        m.bag(torch.stack([i, i + 1], 1).flatten(0, 1)).view(-1, 2, 6),
        fn.embedding_bag(i, m.table.weight, mode="max"),
        m.table(i.repeat(1, 3)).sum(1) + (i.repeat(1, 2) > 0).float()[:, None].bmm(m.table(i.repeat(1, 2)))[:, 0],
    ),
    "bags by masks": bags_by_masks,
    "chosen by masks": chosen_by_masks,
    "packed sequences": packed,
    "writes at indices": written_at_indices,
    "attention": attention,
    "writes in place": written_in_parts,
    "writes in chunks": written_in_chunks,
    "two batches through one layer": through_both,
    "top experts": top_experts,
}


def model_of(name):
    layers = [nn.BatchNorm1d(4), nn.LayerNorm([4, 6]), nn.GroupNorm(2, 4), nn.PReLU(4), nn.Conv1d(4, 2, 3, padding=1)]
    layers.append(nn.InstanceNorm1d(4, affine=True))
    recurrent = [
        nn.GRU(6, 3, batch_first=True),
        nn.LSTM(6, 3, 2, batch_first=True, bidirectional=True, proj_size=2),
        nn.RNN(6, 3, bias=False, batch_first=True),
    ]
    model = Lambda(
        FUNCTIONS[name],
        linear=nn.Linear(6, 5),
        bilinear=nn.Bilinear(6, 6, 2),
        cube=nn.Parameter(torch.randn(4, 6, 2)),
        heads=nn.Parameter(torch.randn(4, 12, 8)),
        layers=nn.ModuleList(layers),
        image=nn.Conv2d(2, 4, (2, 3), stride=(1, 2), padding=(1, 2), dilation=(2, 1), groups=2),
        volume=nn.Conv3d(2, 3, 2, padding=(1, 0, 1)),
        recurrent=nn.ModuleList(recurrent),
        table=nn.Embedding(9, 6),
        bag=nn.EmbeddingBag(9, 6, mode="sum", padding_idx=2),
    )
    return trained(model)
