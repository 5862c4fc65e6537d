"""The operator cases and the random programs, in the interpreter. families.test.js runs them in embag."""

import operator_cases
import random_programs
import torch
from graph_case import GraphCase


class ProgramTest(GraphCase):
    def test_every_operator(self):
        for name in operator_cases.FUNCTIONS:
            with self.subTest(name):
                model = operator_cases.model_of(name)
                self.graph_of(model, *operator_cases.inputs(3))
                self.assert_runs_as(model, *operator_cases.inputs(50))

    def test_random_programs(self):
        for seed in random_programs.SEEDS:
            with self.subTest(seed=seed):
                model, shape = random_programs.program(seed)
                self.graph_of(model, torch.randn(1 + seed % 3, *shape))
                self.assert_runs_as(model, torch.randn(20, *shape), tolerance=1e-4)
