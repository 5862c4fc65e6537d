"""Trains the film table, measures it on held-out likes, and writes what the page loads.

Run it with `make demo-data`, which puts tools/exporter on Python's path.
"""

import argparse
import json
from pathlib import Path
from statistics import mean

import torch
from embag_export import export
from movielens import Film, read_likes
from torch.nn.functional import normalize

RANK = 110
GENRE_WEIGHT = 0.4
# A row's length grows with its film's popularity. Left as it is (1), every pick leads to the same blockbusters.
LENGTH_POWER = 0.6

HELD_OUT_SHARE = 0.2
SPLIT_SEEDS = range(5)
TOP = 10

WIDTHS = (32, 8, 4, 2)
OPERATORS = {8: "embedding_bag_byte", 4: "embedding_bag_4bit", 2: "embedding_bag_2bit"}


def seeded(seed: int) -> torch.Generator:
    return torch.Generator().manual_seed(seed)


def genre_columns(films: list[Film]) -> torch.Tensor:
    """A unit row for each film, in which rare genres count for more."""
    genres = sorted({genre for film in films for genre in film.genres})
    member = torch.tensor([[genre in film.genres for genre in genres] for film in films], dtype=torch.float64)
    return normalize(member * torch.log(len(films) / member.sum(0)))


def train(likes: torch.Tensor, genres: torch.Tensor) -> torch.Tensor:
    """One row for each film. The dot product of two rows says how well the films go together."""
    counts = likes.sum(1, keepdim=True) * likes.sum(0, keepdim=True)
    _, strengths, directions = torch.linalg.svd(likes / counts.clamp(min=1) ** 0.25, full_matrices=False)
    factors = directions[:RANK].T * strengths[:RANK].sqrt()
    # The signs of an SVD are arbitrary. Fixing them gives the same table on every machine.
    factors *= factors[0].sign()
    rows = torch.cat([normalize(factors), GENRE_WEIGHT * genres], 1) * factors.norm(dim=1, keepdim=True) ** LENGTH_POWER
    # A rotation keeps every dot product, and spreads out the few large columns that would take up a row's whole range.
    dim = rows.shape[1]
    rotation = torch.linalg.qr(torch.randn(dim, dim, dtype=rows.dtype, generator=seeded(0))).Q
    return (rows @ rotation).float()


def rounded(weights: torch.Tensor, bits: int) -> torch.Tensor:
    """The rows as they come back from PyTorch's packing."""
    if bits == 32:
        return weights
    pack, unpack = (getattr(torch.ops.quantized, f"{OPERATORS[bits]}_{step}") for step in ("prepack", "unpack"))
    return unpack(pack(weights))


def save_tables(weights: torch.Tensor, folder: Path, fields: dict[str, list] | None = None) -> None:
    model = torch.nn.ModuleDict({"films": torch.nn.EmbeddingBag.from_pretrained(weights, mode="mean")})
    for bits in WIDTHS:
        export(model, folder / f"films-{bits}.safetensors", bits=bits, fields=fields and {"films": fields})


def save_split(weights: torch.Tensor, known: torch.Tensor, held_out: torch.Tensor, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    save_tables(weights, folder)
    users = [
        {"known": seen.nonzero().flatten().tolist(), "heldOut": hidden.nonzero().flatten().tolist()}
        for seen, hidden in zip(known, held_out, strict=True)
    ]
    (folder / "users.json").write_text(json.dumps(users))


def recall(scores: torch.Tensor, known: torch.Tensor, held_out: torch.Tensor) -> float:
    """The share of a user's held-out likes that are among their top films, averaged over the users."""
    top = scores.masked_fill(known > 0, -torch.inf).argsort(descending=True, stable=True)[:, :TOP]
    return (held_out.gather(1, top).sum(1) / held_out.sum(1)).mean().item()


def evaluate(likes: torch.Tensor, genres: torch.Tensor, seed: int, keep_in: Path | None) -> dict[str, float]:
    """The recall of each width, and of popularity alone, when a random share of the likes is kept from training."""
    held_out = likes * (torch.rand(likes.shape, generator=seeded(seed)) < HELD_OUT_SHARE)
    known = likes - held_out
    weights = train(known, genres)
    popularity = known.sum(0)

    testable = known.any(1) & held_out.any(1)
    known, held_out = known[testable], held_out[testable]
    if keep_in:
        save_split(weights, known, held_out, keep_in / str(seed))

    recalls = {"popular": recall(popularity.expand_as(known), known, held_out)}
    for bits in WIDTHS:
        rows = rounded(weights, bits).double()
        tastes = known @ normalize(rows) / known.sum(1, keepdim=True)
        recalls[str(bits)] = recall(tastes @ rows.T, known, held_out)
    return recalls


def save_catalogue(films: list[Film], path: Path) -> None:
    """A line for each row of the table."""
    rows = ([film.key, film.title, film.year, film.aliases] for film in films)
    lines = (json.dumps(row, ensure_ascii=False, separators=(",", ":")) for row in rows)
    path.write_text("[\n" + ",\n".join(lines) + "\n]\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write the tables, the titles and the recall figures")
    parser.add_argument("--splits", type=Path, metavar="FOLDER", help="also write each split's tables and likes here")
    arguments = parser.parse_args()

    films, likes = read_likes()
    genres = genre_columns(films)
    splits = [evaluate(likes, genres, seed, arguments.splits) for seed in SPLIT_SEEDS]
    recalls = {name: round(mean(split[name] for split in splits), 4) for name in splits[0]}

    arguments.folder.mkdir(parents=True, exist_ok=True)
    save_tables(train(likes, genres), arguments.folder, {"genres": [film.genres for film in films]})
    save_catalogue(films, arguments.folder / "films.json")
    (arguments.folder / "recall.json").write_text(json.dumps(recalls) + "\n")

    print(f"{len(films):,} films, {int(likes.sum()):,} likes by {int(likes.any(1).sum())} users. Recall@{TOP}:")
    for name, value in recalls.items():
        each = " ".join(f"{split[name]:.4f}" for split in splits)
        print(f"{name:>8}  {value:.4f}  {value / recalls['popular']:.2f} x popular  (splits: {each})")


if __name__ == "__main__":
    main()
