"""Exports the operator cases and the random programs as family_cases.py does: program_cases.py FOLDER [NAME...]."""

from functools import partial

import operator_cases
import random_programs
import torch
from families import Family
from family_cases import main

BATCHES = (1, 33)


def operators(name: str) -> Family:
    def inputs(batch: int) -> dict[str, torch.Tensor]:
        return dict(zip("xyz", operator_cases.inputs(batch), strict=True))

    return Family(operator_cases.model_of(name), inputs, shared=("x",))


def program(seed: int) -> Family:
    model, shape = random_programs.program(seed)
    return Family(model, lambda batch: {"x": torch.randn(batch, *shape)})


if __name__ == "__main__":
    families = {name: partial(operators, name) for name in operator_cases.FUNCTIONS}
    main(families | {f"random program {seed}": partial(program, seed) for seed in random_programs.SEEDS}, BATCHES)
