"""The models of torch-rechub. A feature owns its table, so each model needs features of its own."""

import torch
from torch_rechub.basic.features import DenseFeature, SequenceFeature, SparseFeature
from torch_rechub.models import matching, multi_task, ranking
from torch_rechub.models.generative.hstu import HSTUModel
from torch_rechub.models.matching import dssm_senet
from zoo import Entry, histories, ids

LENGTH, ITEMS, DIM = 50, 300, 16
ROWS = {"user": 100, "age": 8, "item": ITEMS, "cat": 20}
USER, ITEM = ("user", "age"), ("item", "cat")
TASKS = ["classification"] * 2


def sparse(*names, dim=DIM, copies=1):
    return [SparseFeature(name, ROWS[name] * copies, dim) for name in names or ROWS]


def dense():
    return [DenseFeature("price")]


def sequence(name="hist", pooling="concat", padding_idx=0, shared_with="item"):
    return [SequenceFeature(name, ITEMS, DIM, pooling=pooling, shared_with=shared_with, padding_idx=padding_idx)]


def layers(last=32):
    return {"dims": [64, last]}


def towers():
    return [layers(), layers()]


def field_aware():
    return sparse(dim=1), sparse(dim=8, copies=len(ROWS)), 8


def with_history(pooling="concat"):
    return sparse(*USER), sequence(pooling=pooling), sparse("item")


def negatives():
    return sequence("neg", padding_idx=None)


def user_tower(model):
    model.mode = "user"
    return model


def drawing(*names, padded_left=False, **options):
    def draw(samples):
        history, _ = histories(samples, LENGTH, ITEMS, **options)
        history = history.flip(1) if padded_left else history
        features = {
            **{name: ids(rows, samples) for name, rows in ROWS.items()},
            "item": ids(ITEMS, samples, least=1),
            "item2": ids(ITEMS, samples),
            "price": torch.rand(samples),
            "hist": history,
            "seq": history,
            "neg": ids(ITEMS, samples, 3),
            "neghist": ids(ITEMS, samples, LENGTH, least=1) * (history > 0),
        }
        return ({name: features[name] for name in names},)

    return draw


def pooled_user():
    return sparse(*USER) + sequence(pooling="mean")


def facebook_dssm():
    negative = [SparseFeature("item2", ITEMS, DIM, shared_with="item")]
    return matching.FaceBookDSSM(sparse(*USER), sparse("item"), negative, layers(), layers())


def sasrec():
    shared = [sequence(name, padding_idx=None, shared_with="seq")[0] for name in ("pos", "neghist")]
    return user_tower(matching.SASRec([*sequence("seq", padding_idx=None, shared_with=None), *shared], LENGTH))


def from_history(model, *arguments):
    return Entry(lambda: user_tower(model(*with_history(), negatives(), *arguments)), drawing(*USER, "hist"))


all_sparse, with_price, with_hist = drawing(*ROWS), drawing(*ROWS, "price"), drawing(*USER, "item", "hist")
MODELS = {
    "AFM": Entry(lambda: ranking.AFM(sparse(), DIM), all_sparse),
    "AutoInt": Entry(lambda: ranking.AutoInt(sparse(), dense(), mlp_params=layers()), with_price),
    "DCN": Entry(lambda: ranking.DCN(sparse() + dense(), 3, layers()), with_price),
    "DCNv2": Entry(lambda: ranking.DCNv2(sparse() + dense(), 3, layers()), with_price),
    "DeepFM": Entry(lambda: ranking.DeepFM(sparse() + dense(), sparse(), layers()), with_price),
    "DeepFFM": Entry(lambda: ranking.DeepFFM(*field_aware(), layers()), all_sparse),
    "FatDeepFFM": Entry(lambda: ranking.FatDeepFFM(*field_aware(), 2, layers()), all_sparse),
    "EDCN": Entry(lambda: ranking.EDCN(sparse(), 2, layers()), all_sparse),
    "FiBiNet": Entry(lambda: ranking.FiBiNet(sparse(), layers()), all_sparse),
    "WideDeep": Entry(lambda: ranking.WideDeep(dense(), sparse(), layers()), with_price),
    "DIN": Entry(lambda: ranking.DIN(*with_history(), layers(), layers()), with_hist, ("x.user", "x.age", "x.hist")),
    "BST": Entry(lambda: ranking.BST(*with_history(), layers(), nhead=2), with_hist),
    "DIEN": Entry(
        lambda: ranking.DIEN(sparse(*USER), sequence(), sequence("neghist"), sparse("item"), layers()),
        drawing(*USER, "item", "hist", "neghist"),
    ),
    "SharedBottom": Entry(lambda: multi_task.SharedBottom(sparse(), TASKS, layers(), towers()), all_sparse),
    "ESMM": Entry(lambda: multi_task.ESMM(sparse(*USER), sparse(*ITEM), *towers()), all_sparse),
    "MMOE": Entry(lambda: multi_task.MMOE(sparse(), TASKS, 4, layers(), towers()), all_sparse),
    "PLE": Entry(lambda: multi_task.PLE(sparse(), TASKS, 2, 2, 2, {"dims": [256, 128]}, towers()), all_sparse),
    "AITM": Entry(lambda: multi_task.AITM(sparse(), 2, layers(), towers()), all_sparse),
    "DSSM": Entry(lambda: matching.DSSM(pooled_user(), sparse(*ITEM), *towers()), drawing(*ROWS, "hist", shortest=0)),
    "DSSM-SENet": Entry(lambda: dssm_senet.DSSM(sparse(*USER), sparse(*ITEM), *towers()), all_sparse),
    "FaceBookDSSM": Entry(facebook_dssm, drawing(*USER, "item", "item2")),
    "YoutubeDNN": Entry(
        lambda: matching.YoutubeDNN(pooled_user(), sparse("item"), negatives(), layers(DIM)),
        drawing(*USER, "item", "hist", "neg"),
    ),
    "YoutubeSBC": Entry(
        lambda: user_tower(matching.YoutubeSBC(pooled_user(), sparse("item"), dense(), layers(DIM), layers(DIM), 8)),
        drawing(*USER, "item", "hist", "price"),
    ),
    "GRU4Rec": from_history(matching.GRU4Rec, layers(DIM)),
    "MIND": from_history(matching.MIND, LENGTH),
    "ComirecSA": from_history(matching.ComirecSA),
    "ComirecDR": from_history(matching.ComirecDR, LENGTH),
    "SINE": Entry(
        lambda: user_tower(matching.SINE(["hist"], ["item"], ["neg"], ITEMS, DIM, 32, 10, 2, LENGTH)),
        drawing("hist", padded_left=True),
    ),
    "NARM": Entry(
        lambda: matching.NARM(SequenceFeature("hist", ITEMS, DIM), 32, 0.1, 0.1), drawing("hist", first_is_full=True)
    ),
    "STAMP": Entry(lambda: matching.STAMP(SequenceFeature("hist", ITEMS, DIM), 0.1, 0.1), drawing("hist")),
    "SASRec": Entry(sasrec, drawing("seq")),
    "HSTU": Entry(
        lambda: HSTUModel(40, 32, 2, 2, 16, 16, LENGTH),
        lambda samples: (histories(samples, 20, 40)[0], ids(10**6, samples, 20)),
    ),
}
