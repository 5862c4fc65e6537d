"""The models of RecBole, on the MovieLens data that comes with it. SHAN is left out, since it fails in PyTorch."""

import logging
import sys
from functools import partial
from unittest import mock

import numpy
import pandas
import scipy.sparse
from recbole.config import Config
from recbole.data import create_dataset
from recbole.data.interaction import Interaction
from recbole.utils import get_model
from torch import nn
from zoo import Entry, ids

# RecBole predates NumPy 2, SciPy 1.13 and pandas 3.
numpy.float_, numpy.complex_, numpy.unicode_ = numpy.float64, numpy.complex128, numpy.str_
scipy.sparse.dok_matrix._update = lambda matrix, entries: matrix._dict.update(entries)
aggregate = pandas.Series.agg
pandas.Series.agg = lambda series, how, *args, **options: (
    series.map(how) if how is len else aggregate(series, how, *args, **options)
)
logging.disable(logging.WARNING)

KINDS = {
    "general": "BPR NeuMF LightGCN NGCF ConvNCF DMF FISM LINE ENMF MultiDAE MultiVAE SimpleX EASE ItemKNN",
    "sequential": "SASRec GRU4Rec BERT4Rec NARM STAMP Caser NextItNet FPMC TransRec HGN NPE FOSSIL CORE LightSANs SINE "
    "SRGNN SASRecF FDSA GRU4RecF RepeatNet DIN DIEN",
    "context": "LR FM DeepFM xDeepFM AFM AutoInt DCN DCNV2 NFM PNN WideDeep FFM FwFM DSSM FiGNN EulerNet",
}
HISTORY = ("item_id_list", "item_length")
# These build their data in ways of their own.
INTEREST_NETWORKS = ("DIN", "DIEN")
datasets = {}


class Predict(nn.Module):
    """RecBole scores through `predict`, not `forward`."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        return self.model.predict(Interaction(x))


def settings(name, kind):
    columns = {
        "inter": ["user_id", "item_id", "rating", "timestamp"],
        "user": ["user_id", "age", "gender", "occupation"],
        "item": ["item_id", "release_year", "class"],
    }
    if name in INTEREST_NETWORKS:
        columns |= {"user": ["user_id", "gender"], "item": ["item_id", "class"]}
    chosen = {"use_gpu": False, "load_col": columns, "user_inter_num_interval": "[20,70]"}
    if kind == "sequential" and name not in ("FPMC", "TransRec", *INTEREST_NETWORKS):
        chosen |= {"train_neg_sample_args": None, "loss_type": "CE"}
    if kind == "context":
        chosen["threshold"] = {"rating": 4}
    return chosen


def build(name, kind, data):
    with mock.patch.object(sys, "argv", sys.argv[:1]):  # Config reads the command line.
        config = Config(model=name, dataset="ml-100k", config_dict=settings(name, kind))
    if data not in datasets:
        datasets[data] = create_dataset(config).build()[0]
    return Predict(get_model(name)(config, datasets[data]))


def draw(name, kind, data, samples):
    rows = datasets[data][ids(len(datasets[data]), samples)].interaction
    columns = {
        "general": ["user_id", "item_id"],
        "sequential": ["user_id", "item_id", *HISTORY, *(["neg_item_id_list"] if name == "DIEN" else [])],
        "context": [column for column in rows if column != "label"],
    }
    return ({column: rows[column] for column in columns[kind]},)


def entry(name, kind):
    data = name if name in INTEREST_NETWORKS else kind
    shared = tuple(f"x.{column}" for column in ("user_id", *HISTORY)) if name == "DIN" else ()
    return Entry(partial(build, name, kind, data), partial(draw, name, kind, data), shared)


MODELS = {name: entry(name, kind) for kind, names in KINDS.items() for name in names.split()}
