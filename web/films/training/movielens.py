"""Reads who likes which film from the MovieLens ratings in the R package dslabs."""

import csv
import re
import shutil
import subprocess
from collections import Counter
from dataclasses import dataclass

import torch

MIN_RATING = 4
MIN_LIKES = 3
NOT_GENRES = {"IMAX", "(no genres listed)"}
# Unmarked, the titles' UTF-8 passes through as it is, whatever the locale.
DUMP_RATINGS = (
    'ratings <- dslabs::movielens; Encoding(ratings$title) <- "unknown"; '
    'write.csv(ratings, stdout(), row.names = FALSE, na = "")'
)

# "Postman, The (Postino, Il)": other names follow the title in brackets, and an article follows what it belongs to.
OTHER_NAMES = re.compile(r"(?<!: Or)((?: \([^()]*\))+)$")
LATE_ARTICLE = re.compile(r"(.*), (The|An?|Das|El|La|Les?)")


@dataclass(frozen=True)
class Film:
    key: int
    """MovieLens's own id, which outlasts any row number."""
    title: str
    year: int
    genres: list[str]
    aliases: str


def read_ratings() -> list[dict[str, str]]:
    advice = "Training needs R and its package dslabs. On Debian: apt install r-cran-dslabs"
    if not shutil.which("Rscript"):
        raise SystemExit(advice)
    dump = subprocess.run(["Rscript", "-e", DUMP_RATINGS], stdout=subprocess.PIPE, encoding="utf-8")
    if dump.returncode:
        raise SystemExit(advice)
    return list(csv.DictReader(dump.stdout.splitlines()))


def film_of(rating: dict[str, str]) -> Film:
    title, *others = OTHER_NAMES.split(rating["title"].strip())
    if late := LATE_ARTICLE.fullmatch(title):
        title = f"{late[2]} {late[1]}"
    aliases = re.findall(r"\((?:a\.?k\.?a\.? )?([^()]*)\)", "".join(others))
    genres = [genre for genre in rating["genres"].split("|") if genre not in NOT_GENRES]
    return Film(int(rating["movieId"]), title, int(rating["year"]), genres, " / ".join(aliases))


def read_likes() -> tuple[list[Film], torch.Tensor]:
    """The films, most liked first, and a users-by-films matrix with a 1 for each like."""
    liked = [rating for rating in read_ratings() if float(rating["rating"]) >= MIN_RATING and rating["title"]]
    counts = Counter(rating["movieId"] for rating in liked)
    liked = [rating for rating in liked if counts[rating["movieId"]] >= MIN_LIKES]

    films = [film_of(rating) for rating in {rating["movieId"]: rating for rating in liked}.values()]
    films.sort(key=lambda film: (-counts[str(film.key)], film.key))
    columns = {film.key: column for column, film in enumerate(films)}
    likes = torch.zeros(max(int(rating["userId"]) for rating in liked), len(films), dtype=torch.float64)
    for rating in liked:
        likes[int(rating["userId"]) - 1, columns[int(rating["movieId"])]] = 1
    return films, likes
