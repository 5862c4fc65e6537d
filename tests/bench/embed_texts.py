"""Writes real sentence vectors, as float32 rows of length 1: `embed_texts.py FOLDER/NAME-DIM.bin...`.

A file that exists is left alone. english_texts.py credits the texts.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from english_texts import definitions, sentences_and_phrases
from transformers import AutoModel, AutoTokenizer

QUERIES = 64
STATIC_ROWS = 1_000_000 + 500
BATCH = 128
MAX_TOKENS = 20


@torch.inference_mode()
def embed(name: str, texts: list[str]) -> torch.Tensor:
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)
    tokens = tokenizer(texts, truncation=True, max_length=MAX_TOKENS)["input_ids"]
    lengths = torch.tensor([len(each) for each in tokens])
    vectors = torch.empty(len(texts), model.config.hidden_size)
    # Texts of one length need no padding.
    for length in lengths.unique():
        for rows in (lengths == length).nonzero()[:, 0].split(BATCH):
            vectors[rows] = model(torch.tensor([tokens[row] for row in rows])).last_hidden_state.mean(1)
    return vectors


def e5(_folder: Path) -> torch.Tensor:
    return embed("intfloat/e5-small-v2", [f"query: {text}" for text in definitions()[: 100_000 + QUERIES]])


def e5_principal_components(folder: Path) -> torch.Tensor:
    write(folder / "e5-384.bin")
    vectors = torch.from_numpy(np.fromfile(folder / "e5-384.bin", np.float32).reshape(-1, 384))
    centred = vectors - vectors.mean(0)
    return centred @ torch.linalg.eigh(centred.T @ centred).eigenvectors[:, -256:]


def mpnet(_folder: Path) -> torch.Tensor:
    return embed("sentence-transformers/all-mpnet-base-v2", definitions()[: 20_000 + QUERIES])


def static(folder: Path) -> torch.Tensor:
    """Needs Debian's dictionaries in FOLDER/dictionaries, and keeps its model in FOLDER/static-model."""
    # model2vec needs an older transformers, so only this file's environment has it.
    from model2vec import StaticModel
    from model2vec.distill import distill

    model = folder / "static-model"
    if not model.exists():
        distill("sentence-transformers/all-MiniLM-L6-v2", pca_dims=256).save_pretrained(model)
    texts = sentences_and_phrases(folder / "dictionaries", STATIC_ROWS)
    return torch.from_numpy(StaticModel.from_pretrained(model).encode(texts))


MAKERS = {"e5-384": e5, "e5-256": e5_principal_components, "mpnet-768": mpnet, "static-256": static}


def write(path: Path) -> None:
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(".part")
    torch.nn.functional.normalize(MAKERS[path.stem](path.parent).float()).numpy().tofile(unfinished)
    unfinished.rename(path)


for argument in sys.argv[1:]:
    write(Path(argument))
