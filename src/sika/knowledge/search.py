"""Finds passages by their words and by their meaning, and merges the two rankings."""

import asyncio
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from sqlalchemy import Connection

from sika.errors import InvalidInputError, NotFoundError
from sika.knowledge import terms
from sika.knowledge.embedder import Embedder, EmbeddingError
from sika.storage import search
from sika.storage.access import AccessFilter
from sika.storage.database import Database
from sika.storage.records import Project
from sika.storage.search import Found
from sika.workspace import paths
from sika.workspace.files import version_of
from sika.workspace.workspaces import Workspaces

if TYPE_CHECKING:
    from sika.knowledge.vectors import NearestVectors

_MAX_QUERY_CHARS = 1000
_MAX_TERMS = 32
# A word that is in more passages than this says little, so only that many of them are looked at.
_MAX_MATCHES = 500
_MAX_COUNTED = 5000
_CANDIDATES = 100
_MIN_SIMILARITY = 0.25
_EMBEDDING_SECONDS = 3
# What answers a question often has none of its words, but stands next to a message that has.
_NEIGHBOURS, _NEIGHBOUR_SHARE, _WITH_NEIGHBOURS = 2, 0.3, 20
_K1, _B = 1.2, 0.5  # of BM25
_SNIPPET_CHARS = 240
_MARKDOWN_LINK = re.compile(r"!?\[([^\[\]]+)\]\([^\s()]+\)")

Kind = Literal["message", "title", "upload", "output", "project_file"]


@dataclass(frozen=True)
class Query:
    text: str
    access: AccessFilter
    with_threads: bool
    projects: Sequence[Project]
    limit: int
    # A person opens the file, so its best passage is enough. A model reads only what it is given.
    every_passage_of_files: bool = False

    @property
    def scopes(self) -> list[str]:
        return [self.access.user_id] * self.with_threads + [project.project_id for project in self.projects]


@dataclass(frozen=True)
class Result:
    kind: Kind
    snippet: str
    passage: str
    title: str | None  # of its thread, or its project's name
    thread_id: str | None
    message_id: str | None
    seq: int | None
    project_id: str | None
    path: str | None
    page: int | None


class Searcher:
    def __init__(self, database: Database, embedder: Embedder, workspaces: Workspaces) -> None:
        self._database = database
        self._embedder = embedder
        self._workspaces = workspaces
        self._nearest: NearestVectors | None = None

    async def search(self, query: Query) -> list[Result]:
        """Return the best results first. While the model is loading or failing, words alone decide."""
        text, vector = query.text.strip()[:_MAX_QUERY_CHARS], None
        if not (text and query.scopes):
            return []
        if self._embedder.is_usable:
            with suppress(EmbeddingError, TimeoutError):
                vector = await asyncio.wait_for(self._embedder.aembed_query(text), _EMBEDDING_SECONDS)
        return await self._database.read(self._search, query, text, vector)

    def _search(self, db: Connection, query: Query, text: str, vector: list[float] | None) -> list[Result]:
        model, wanted = self._embedder.model, [*dict.fromkeys(terms.of(text))][:_MAX_TERMS]
        weights, candidates = _by_words(db, query.scopes, wanted)
        candidates += self._by_meaning(db, query.scopes, vector) if vector else []
        found = search.load(db, set(candidates), query.access, model)
        scores = _merged(found, weights, vector)
        best = sorted(filter(scores.__contains__, found), key=scores.__getitem__, reverse=True)
        if near := set(search.around(db, best[:_WITH_NEIGHBOURS], _NEIGHBOURS)).difference(candidates):
            found += search.load(db, near, query.access, model)
        results: list[Result] = []
        for each in _ranked(found, scores, query.every_passage_of_files):
            if len(results) < query.limit and self._is_current(each, query):
                results.append(_result(each, query, wanted, weights))
        return results

    def _by_meaning(self, db: Connection, scopes: Sequence[str], vector: list[float]) -> list[int]:
        from sika.knowledge import vectors  # NumPy is large, and is loaded only if it is needed.

        nearest = self._nearest = self._nearest or vectors.NearestVectors()
        count, packed = max(20, 2 * _CANDIDATES // len(scopes)), vectors.packed(vector)
        return [
            id_ for scope in scopes for id_ in nearest.find(db, scope, self._embedder.model, packed, count)
        ]

    def _is_current(self, found: Found, query: Query) -> bool:
        """Say whether a passage may be shown. Its file may have changed since it was indexed."""
        if found.scope not in query.scopes:  # Two scopes' hashes can be equal.
            return False
        if not found.path:
            return True
        if project := _project_of(found, query):
            files = self._workspaces.of_project(project.owner_id, project.project_id)
        else:
            files = self._workspaces.of(found.scope, found.thread_id or "")
        with suppress(NotFoundError, InvalidInputError), files.open(paths.parse(found.path)) as file:
            return version_of(os.fstat(file.fileno())) == found.version
        return False


def _by_words(
    db: Connection, scopes: Sequence[str], wanted: Sequence[str]
) -> tuple[dict[str, float], list[int]]:
    """Return each term's weight by its keys, and the passages that have the weightiest terms."""
    size, sums = search.size(db, scopes, _MAX_COUNTED), defaultdict[int, float](float)
    weights: dict[str, float] = {}
    for keys in zip(*(terms.keys(scope, wanted) for scope in scopes), strict=True):
        matches = search.having_any(db, keys, _MAX_MATCHES)
        frequency = len(matches) if len(matches) < _MAX_MATCHES else max(len(matches), size // 4)
        weight = math.log(1 + (max(size - frequency, 0) + 0.5) / (frequency + 0.5))
        weights |= dict.fromkeys(keys, weight)
        for passage_id in matches:
            sums[passage_id] += weight
    # Words that are each too common to list in full may still be rare together.
    whole = (
        search.having_all(db, [terms.keys(scope, wanted) for scope in scopes], _CANDIDATES)
        if wanted[1:]
        else []
    )
    return weights, [*whole, *sorted(sums, key=lambda id_: (sums[id_], id_), reverse=True)[:_CANDIDATES]]


def _merged(
    found: Sequence[Found], weights: dict[str, float], vector: list[float] | None
) -> dict[Found, float]:
    """Score passages by words and by meaning, each from 0 to 1, and add the two. A 0 is left out."""
    counts = [Counter(each.terms.split()) for each in found]
    usual = sum(map(Counter.total, counts)) / (len(counts) or 1) or 1

    def bm25(count: Counter[str]) -> float:
        damping = _K1 * (1 - _B + _B * count.total() / usual)
        return sum(weights[key] * count[key] / (count[key] + damping) for key in weights.keys() & count)

    scores = _scaled([*map(bm25, counts)], floor=0)
    if vector:
        from sika.knowledge import vectors

        cosines = vectors.similarities(vectors.packed(vector), [each.vector for each in found])
        floor = max([_MIN_SIMILARITY, *sorted(cosines, reverse=True)[_CANDIDATES : _CANDIDATES + 1]])
        scores = [a + b for a, b in zip(scores, _scaled(cosines, floor), strict=True)]
    return {each: score for each, score in zip(found, scores, strict=True) if score > 0}


def _scaled(values: Sequence[float], floor: float) -> list[float]:
    # The best of a few faint likenesses must not count as much as a true match.
    top = max([*values, floor + 0.25] if floor else [*values, 1e-9])
    return [max(0, value - floor) / (top - floor) for value in values]


def _ranked(found: Iterable[Found], scores: dict[Found, float], every_passage_of_files: bool) -> list[Found]:
    """Order the best passage of each message, title or page. A message gains from those around it."""
    best: dict[object, Found] = {}
    for each in sorted(found, key=lambda each: scores.get(each, 0)):
        place = each.thread_id, each.seq, each.project_id, each.path, each.page
        best[each.passage_id if each.path and every_passage_of_files else place] = each
    of_message = {(each.thread_id, each.seq): scores.get(each, 0) for each in best.values() if each.seq}

    def total(each: Found) -> float:
        if not each.seq:  # so that a page is not outranked only for having no neighbours
            return scores.get(each, 0) * (1 + _NEIGHBOUR_SHARE)
        near = (each.seq + step for step in range(-_NEIGHBOURS, _NEIGHBOURS + 1) if step)
        return scores.get(each, 0) + _NEIGHBOUR_SHARE * sum(
            of_message.get((each.thread_id, seq), 0) for seq in near
        )

    return sorted(filter(total, best.values()), key=lambda each: (total(each), each.passage_id), reverse=True)


def _project_of(found: Found, query: Query) -> Project | None:
    return next((project for project in query.projects if project.project_id == found.project_id), None)


def _result(found: Found, query: Query, wanted: Sequence[str], weights: dict[str, float]) -> Result:
    project = _project_of(found, query)
    kind: Kind = "message" if found.seq else "title"
    if found.path:
        kind = "project_file" if project else "upload" if found.path.startswith(paths.UPLOADS) else "output"
    rarity = {term: weights[key] for term, key in zip(wanted, terms.keys(found.scope, wanted), strict=True)}
    title = project.name if project else found.title
    origin = found.thread_id, found.message_id, found.seq, found.project_id, found.path, found.page
    return Result(kind, _snippet(found.content, rarity), found.content, title, *origin)


def _snippet(content: str, rarity: dict[str, float]) -> str:
    """Cut out the part around the rarest term that was searched for. A link shows only its text."""
    content = _MARKDOWN_LINK.sub(r"\1", content)
    hits = [(-rarity[term], at) for term, at in terms.located(content) if term in rarity]
    start = max(0, min(min(hits)[1] - _SNIPPET_CHARS // 6, len(content) - _SNIPPET_CHARS)) if hits else 0
    end = start + _SNIPPET_CHARS
    return "…" * (start > 0) + " ".join(content[start:end].split()) + "…" * (end < len(content))
