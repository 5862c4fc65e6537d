"""Exports model families, operator cases and random programs, with PyTorch's outputs: family_cases.py FOLDER [NAME...].

Each gets NAME.safetensors, and NAME.json with `{ isInt8, requests: [{ title, inputs, outputs }] }`.
A tensor there is `{ dtype, shape, data }` with its bytes in base64, and a KeyedJaggedTensor is as embag takes it.
"""

import base64
import json
import sys
from functools import partial
from pathlib import Path

import operator_cases
import random_programs
import torch
from embag_export import export
from exported import manifest_of, named_outputs, unpack_tables_into
from families import FAMILIES, Family

CANDIDATES = 33


def encoded(tensor):
    data = base64.b64encode(tensor.contiguous().numpy().tobytes()).decode()
    return {"dtype": str(tensor.dtype).removeprefix("torch."), "shape": list(tensor.shape), "data": data}


def encoded_inputs(arguments, prefix=""):
    inputs = {}
    for name, value in arguments.items():
        if isinstance(value, dict):
            inputs |= encoded_inputs(value, f"{prefix}{name}.")
        elif isinstance(value, torch.Tensor):
            inputs[prefix + name] = encoded(value)
        else:
            fields = {"values": value.values(), "lengths": value.lengths(), "weights": value.weights()}
            inputs[prefix + name] = {"keys": value.keys(), **{key: field.tolist() for key, field in fields.items()}}
    return inputs


def one_user(family, forms):
    """A request in which the user's inputs have one sample, and the same in full for PyTorch."""
    one, many = family.inputs(1), family.inputs(CANDIDATES)
    short, full = {}, {}
    for name, value in many.items():
        form = forms.get(name, {})
        if form.get("dtype") == "jagged":
            short[name], full[name] = jagged_for_one_user(one[name], value, family.shared)
        elif name not in family.shared:
            short |= encoded_inputs({name: value})
            full[name] = value
        else:
            short[name] = encoded(one[name])
            if form["dtype"] == "offsets":
                length = next(len(one[other]) for other in one if forms.get(other, {}).get("offsets") == name)
                full[name] = torch.arange(len(value)) * length
            else:
                full[name] = torch.cat([one[name]] * CANDIDATES)
    return short, full


def jagged_for_one_user(one, many, shared):
    by_key, parts = {}, {"values": [], "lengths": [], "weights": []}
    for key in many.keys():  # noqa: SIM118 (it is no dict)
        feature, repeats = (one[key], CANDIDATES) if key in shared else (many[key], 1)
        by_key[key] = {field: getattr(feature, field)().tolist() for field in parts}
        for field, tensors in parts.items():
            tensors.append(getattr(feature, field)().repeat(repeats))
    return by_key, type(many)(keys=many.keys(), **{field: torch.cat(tensors) for field, tensors in parts.items()})


def write_family(folder, name, build, example_batch, batches):
    torch.manual_seed(0)
    family, path = build(), folder / f"{name}.safetensors"
    export(family.model, path, example_inputs=tuple(family.inputs(example_batch).values()), **family.options)
    unpack_tables_into(family.model, path)

    calls = {}
    for batch in batches:
        arguments = family.inputs(batch)
        calls[f"a batch of {batch}"] = (encoded_inputs(arguments), arguments)
    if family.shared:
        calls["one sample for all"] = one_user(family, manifest_of(path)["graph"]["inputs"])
    requests = []
    for title, (inputs, arguments) in calls.items():
        outputs = named_outputs(family.model(*arguments.values()))
        outputs = {name: encoded(output.float()) for name, output in outputs.items()}
        requests.append({"title": title, "inputs": inputs, "outputs": outputs})
    path.with_suffix(".json").write_text(json.dumps({"isInt8": family.is_int8, "requests": requests}))


def operators(name: str) -> Family:
    def inputs(batch: int) -> dict[str, torch.Tensor]:
        return dict(zip("xyz", operator_cases.inputs(batch), strict=True))

    return Family(operator_cases.model_of(name), inputs, shared=("x",))


def program(seed: int) -> Family:
    model, shape = random_programs.program(seed)
    return Family(model, lambda batch: {"x": torch.randn(batch, *shape)})


# Each has what builds it, the size of its example, and the sizes of its requests.
CASES = {
    **{name: (build, 4, (1, 2, 33, 1000)) for name, build in FAMILIES.items()},
    **{name: (partial(operators, name), 3, (1, 33)) for name in operator_cases.FUNCTIONS},
    **{f"random program {seed}": (partial(program, seed), 1 + seed % 4, (1, 33)) for seed in random_programs.SEEDS},
}

torch.set_grad_enabled(False)
for name in sys.argv[2:] or CASES:
    write_family(Path(sys.argv[1]), name, *CASES[name])
    print(name)
