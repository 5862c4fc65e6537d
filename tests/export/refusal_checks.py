"""The models that no graph is right for, and what the exporter says of them."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from functools import reduce
from io import StringIO
from unittest import mock

import numpy
import torch
from embag_export import limits
from graph_case import GraphCase, Lambda
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


def in_thread(function, *args):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *args).result()


@torch.jit.script
def first_value(x: torch.Tensor) -> float:
    values: list[float] = x[0].tolist()
    return values[0]


@torch.jit.script
def upright(x: torch.Tensor) -> torch.Tensor:
    return x if bool(x.sum() > 0) else -x


def line_of(function):
    return re.escape(f"{__file__}:{function.__code__.co_firstlineno}: ")


class RefusalTest(GraphCase):
    def refused_forward(self, message, forward, **parts):
        model = nn.Sequential(nn.Sequential(Lambda(forward, **parts)))
        self.refused(message, model, example_inputs=(torch.rand(3, 4),))

    def test_control_flow_that_depends_on_values(self):
        def forgiving(m, x):
            try:
                return x * float(x[0, 0])
            except ValueError:
                return x

        def wrapping(m, x):
            try:
                return x * float(x[0, 0])
            except ValueError as error:
                raise RuntimeError("the layer failed") from error

        for forward in [
            lambda m, x: x if x.sum() > -1 else -x,
            lambda m, x: x * x[0, 0].item(),
            lambda m, x: x * x.tolist()[0][0],
            lambda m, x: torch.from_numpy(x.numpy()),
            lambda m, x: torch.tensor(numpy.asarray(x.data)),
            lambda m, x: x + torch.tensor([x[0, 0]]),
            lambda m, x: x if torch.equal(x, x) else -x,
            lambda m, x: x * len(x[x > 2]),
            lambda m, x: x if len(x[x < 1000]) else -x,
            lambda m, x: x[x < 1000].view(-1, 4),
            lambda m, x: x.masked_fill(x < 1000, 0).index_put((x < 2000,), x[x < 1000]),
            lambda m, x: -x if "nan" in str(x) else x,
            lambda m, x: x * len(f"{x}"),
            lambda m, x: x * len(x.nonzero()),
            lambda m, x: functional.one_hot(x.long()),
            lambda m, x: upright(x),
            forgiving,
            wrapping,
        ]:
            self.refused_forward(r"^\S+ cannot export .* in module '0.0' \(Lambda\): Python reads a value", forward)

    def test_a_tensor_may_be_printed(self):
        with redirect_stdout(StringIO()):
            self.assertEqual(self.ops_of(Lambda(lambda m, x: print(x) or x.exp()), torch.rand(2, 3)), ["exp"])

    def test_the_advice_fits_the_cause(self):
        self.refused_forward("a condition .* use torch.where", lambda m, x: x if x.sum() > 0 else -x)
        self.refused_forward(r"tolist\(\) .* keep it a tensor", lambda m, x: x * x.tolist()[0][0])
        self.refused_forward("nonzero.* keep the size fixed", lambda m, x: x.nonzero())
        self.refused_forward("does not round to torch.bfloat16", lambda m, x: (x * 1000).bfloat16().long() % 2)

    def test_a_refusal_names_the_line(self):
        for forward in [
            lambda m, x: x.lgamma().exp(),
            lambda m, x: x * x.max().item(),
            lambda m, x: x.view(3, 4),
            lambda m, x: functional.layer_norm(x.T, [len(x)]).T,
            lambda m, x: torch.cat([x] * 4097, 1),
        ]:
            self.refused_forward(f"^{line_of(forward)}", forward)

    def test_operators_that_have_no_graph(self):
        self.refused_forward(
            r"aten.lgamma.default in module '0.0' \(Lambda\): embag has no", lambda m, x: x.lgamma() + 1
        )
        self.refused_forward(r"aten.lgamma_.default in module '0.0'", lambda m, x: x.clone().lgamma_())
        self.refused_forward(
            r"pool2d.* in module '0.0.p' \(AvgPool1d\)", lambda m, x: m.p(x[:, None]), p=nn.AvgPool1d(3, ceil_mode=True)
        )
        self.refused_forward("matrices of integers", lambda m, x: x.long()[:, None] @ x.long()[..., None])
        self.refused_forward("randn_like.* random", lambda m, x: x + torch.randn_like(x))
        self.refused_forward("(bernoulli|dropout).* random", lambda m, x: functional.dropout(x))

    def test_operators_that_mix_samples(self):
        for forward in [
            lambda m, x: x - x.mean(0),
            lambda m, x: x / x.max(),
            lambda m, x: x @ x.T,
            lambda m, x: x @ (x.T @ x),
            lambda m, x: x.softmax(0),
            lambda m, x: x.flip(0),
            lambda m, x: x.cumsum(0),
            lambda m, x: x + x[0],
            lambda m, x: x + x.T.reshape(-1, 4),
            lambda m, x: x + torch.arange(len(x))[:, None],
            lambda m, x: x[:, :1] * torch.ones(len(x)),
            lambda m, x: x[x[:, 0].long()],
            lambda m, x: functional.batch_norm(x, None, None, training=True),
        ]:
            self.refused_forward("in module '0.0'.* mixes the samples", forward)
        self.refused_forward("output 'output': its first axis must be the batch", lambda m, x: x.T)

    def test_a_graph_that_disagrees(self):
        self.refused_forward("disagrees with the model at a batch of 3", lambda m, x: x / len(x))
        self.refused_forward("disagrees with the model", lambda m, x: x if len(x) > 5 else -x)
        self.refused_forward("fails at a batch of 7", lambda m, x: x.view(3, 4))

    def test_a_branch_on_the_size_of_the_batch(self):
        self.refused_forward("at a batch of 1: .* size of the batch", lambda m, x: -x if len(x) == 1 else x)
        self.refused_forward("at a batch of 1", lambda m, x: (x - x.mean(1, keepdim=True)).log() + (len(x) == 1))
        self.refused_forward("size of the batch", lambda m, x: -x if len(x) == 2 else x)
        self.refused_forward("size of the batch", lambda m, x: -x if len(x) > 1000 else x)

    def test_work_that_the_tracer_cannot_see(self):
        floats, ids = (torch.rand(1, 4),), (torch.tensor([2]),)
        for forward, example in [
            (lambda m, x: in_thread(torch.exp, x), floats),
            (lambda m, x: x + in_thread(torch.exp, x), floats),
            (lambda m, x: x * in_thread(lambda: float(x.max())), floats),
            (lambda m, x: x * first_value(x), floats),
            (lambda m, x: x * in_thread(lambda: int(x.max())), ids),
            (lambda m, x: x * in_thread(lambda: int(x.max())), (torch.tensor([0]),)),
            (lambda m, x: in_thread(m.table, x), ids),
        ]:
            self.refused("another thread", Lambda(forward, table=nn.Embedding(4, 2)), example_inputs=example)

    def test_float64(self):
        times = torch.tensor([[1.7e9, 1.7e9 + 2**20]], dtype=torch.float64)
        for forward in [
            lambda m, x: (x[:, 1] - x[:, 0]).float(),
            lambda m, x: x.long() % 60,
            lambda m, x: x[:, 1] > x[:, 0],
            lambda m, x: x % 60,
            lambda m, x: x.float().double() + 1e9 - 1e9,
        ]:
            self.refused("precision of float64", Lambda(forward), example_inputs=(times,))
        model = Lambda(lambda m, x: x[:, 1].float().log())
        self.graph_of(model, times)
        self.assert_runs_as(model, torch.rand(5, 2, dtype=torch.float64))

    def test_the_padded_positions_of_an_encoder(self):
        def model(pool, **options):
            def forward(m, ids):
                return pool(m.encoder(m.table(ids), src_key_padding_mask=ids == 0), (ids != 0)[..., None])

            encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1, **options)
            return Lambda(forward, table=nn.Embedding(9, 8), encoder=encoder).eval()

        full, padded = torch.tensor([[1, 2, 3, 4]]), torch.tensor([[5, 6, 0, 0], [1, 2, 3, 4], [7, 0, 0, 0]])
        for example in (full, padded):
            self.refused("enable_nested_tensor=False", model(lambda x, _: x.mean(1)), example_inputs=(example,))
        for settled in (
            model(lambda x, _: x.mean(1), enable_nested_tensor=False),
            model(lambda x, is_real: (x * is_real).sum(1)),
        ):
            self.graph_of(settled, full)
            self.assert_runs_as(settled, padded)

    def test_packed_sequences_that_depend_on_their_batch(self):
        def pack(x, lengths):
            return pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)

        example = (torch.rand(1, 5, 2), torch.tensor([5]))
        for message, forward in {
            "total_length": lambda m, x, n: pad_packed_sequence(pack(x, n), batch_first=True)[0].mean(1),
            "unless their order is restored": lambda m, x, n: x[n.argsort()],
        }.items():
            self.refused(message, Lambda(forward), example_inputs=example)

    def test_a_graph_that_is_too_large_to_compile(self):
        steps = [lambda x: x.exp()]
        steps += [lambda x: x.sin()] * 100

        def chain(m, x):
            return reduce(lambda x, step: step(x), steps, x)

        with mock.patch.object(limits, "MAX_NODES", 100):
            self.refused_forward(f"^{line_of(steps[1])}the graph has 101 nodes, and the limit is 100", chain)
        with mock.patch.object(limits, "MAX_OPERANDS", 100):
            self.refused_forward("the graph has 101 operands, and the limit is 100", chain)
        self.refused_forward("concat node .* has 4,097 operands", lambda m, x: torch.cat([x] * 4097, 1))
        self.refused_forward("has 9 axes, and the limit is 8", lambda m, x: x.view(-1, 4, *[1] * 7))
        wide = (torch.ones(1, 65537),)
        self.refused("has 65,537 inputs, and the limit is 65,536", nn.Linear(65537, 1), example_inputs=wide)
        self.refused("has 1,048,577 outputs", nn.Linear(1, 2**20 + 1), example_inputs=(torch.ones(1, 1),))

    def test_too_few_dense_bits(self):
        model = nn.Linear(2, 1, bias=False)
        model.weight.data = torch.tensor([[1e6, 1.0]])
        for bits in (16, 8):
            self.refused(
                f"dense_bits={bits} is too few", model, example_inputs=(torch.tensor([[1e-6, 1.0]]),), dense_bits=bits
            )

    def test_a_model_with_state(self):
        self.refused_forward("changes the model's own tensors", lambda m, x: x + m.count.add_(1), count=torch.zeros(1))

    def test_a_lazy_model(self):
        self.refused("'weight' is lazy", nn.LazyLinear(2), example_inputs=(torch.ones(1, 2),), tensors=False)

    def test_lists_that_a_graph_cannot_follow(self):
        ids, offsets = torch.tensor([1, 2, 3]), torch.tensor([0, 1])
        for message, forward in {
            "offsets are computed from 'y'": lambda m, ids, offsets: m.bag(ids, offsets * 2),
            "lists can only": lambda m, ids, offsets: m.bag(ids.flip(0), offsets),
        }.items():
            self.refused(message, Lambda(forward, bag=nn.EmbeddingBag(4, 2)), example_inputs=(ids, offsets))
        self.refused("is given a mapping", nn.Embedding(4, 2), example_inputs=(ids,), mappings=[3, 2, 1, 0])

    def test_arguments(self):
        model, x = Lambda(lambda m, x, y: x + y), torch.ones(2, 3)
        for message, example_inputs in {
            "must be a tuple of forward's arguments, got Tensor": x,
            "do not fit forward": (x, x, x, x),
            "must hold a tensor": (None,),
            "'y' must be a tensor, .* got float": (x, 0.5),
            "'y' must be a tensor, .* got ndarray": (x, x.numpy()),
            "'y' must be a batch of samples": (x, torch.tensor(1)),
            "numbers of samples are {'x': 2, 'y': 3}": (x, x[0]),
            "fails on example_inputs: RuntimeError": (x, x.T),
        }.items():
            self.refused(message, model, example_inputs=example_inputs)
        self.refused("dense_bits must be 16, 8 or None", model, example_inputs=(x, x), dense_bits=4)
        self.refused("needs example_inputs", nn.Embedding(2, 2), dense_bits=8)
        self.refused("labels: the model has no table", model, example_inputs=(x, x), labels=["a"])
