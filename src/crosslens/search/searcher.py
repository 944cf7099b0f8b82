"""Answers queries against one snapshot: understands and encodes them, and has the results built."""

import functools
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from crosslens.errors import EncoderError, QueryError
from crosslens.index.rows import resized
from crosslens.index.snapshot import Snapshot
from crosslens.models.pipeline import Pipeline
from crosslens.models.saved import Model
from crosslens.records import Completion, Integers, Mask, Results
from crosslens.search.audience import OWNER, Audience
from crosslens.search.bm25 import KeywordIndex, WordMatch
from crosslens.search.completions import Completer
from crosslens.search.encoded_query import EncodedQuery
from crosslens.search.feedback.reader import FeedbackReader, Reading
from crosslens.search.item_features import ItemFeatures
from crosslens.search.match_rule import SHOWN
from crosslens.search.match_set import Matcher
from crosslens.search.model_view import ModelView
from crosslens.search.protection import kept_hits, protected_items
from crosslens.search.query import EXCLUDED_WEIGHT, Part, Query, QueryEncoder, Target, checked_vector
from crosslens.search.ranker import Protection, QueryRanker, Ranker, Ranking
from crosslens.search.results import ResultBuilder, Rival, starting_point
from crosslens.search.selection import Selection
from crosslens.search.spelling import Speller
from crosslens.search.understanding import QueryContext, Understood, understand
from crosslens.search.visual import VisualEvidence
from crosslens.search.vocabulary import Vocabulary


class Searcher:
    """Searches what an `audience` may see of the snapshot `whole`.

    If the model has a tuned encoder, `untuned` gives the search that has the regions and the match set, and that
    answers examples and vectors.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        encoder: QueryEncoder,
        model: Model,
        audience: Audience = OWNER,
        untuned: Callable[[], Searcher] | None = None,
    ) -> None:
        self.whole = snapshot
        self.snapshot = snapshot = audience.view_of(snapshot)
        self.encoder = encoder
        self.model = model
        self.audience = audience
        self.visible = Selection.visible_to(audience, snapshot)
        self.words = KeywordIndex(snapshot, audience, self.visible)
        self.vocabulary = Vocabulary(snapshot, self.words, self.visible)
        self.selection = Selection(snapshot, self.words, audience, self.visible)
        self.view = ModelView(snapshot, model.pipeline, ItemFeatures(snapshot, encoder.load, self.words, model.seen))
        self.ranker = Ranker(snapshot, self.view, reads_words=audience.reads("captions", "keywords"))
        self.feedback = FeedbackReader(snapshot, encoder, self.evidence)
        self._untuned_searcher = untuned

    def with_pipeline(self, pipeline: Pipeline) -> Searcher:
        """Return this search with other graphs, as while those are trained."""
        model = replace(self.model, pipeline=pipeline)
        return Searcher(self.whole, self.encoder, model, self.audience, self._untuned_searcher)

    @functools.cached_property
    def untuned(self) -> Searcher:
        """The search with the untuned encoder, whose snapshot is no older than this one's."""
        return self._untuned_searcher() if self._untuned_searcher else self

    def search(self, asked: Query, rival: Searcher | None = None, seed: int = 0) -> Results:
        """Return one page of hits. A `rival`'s are interleaved with them, as the `seed` decides."""
        untuned = self.untuned
        if untuned is not self and _needs_untuned_encoder(asked):
            return untuned.search(replace(asked, rescore=False))
        scope = self.selection.scope(asked.source)
        start = starting_point(asked, scope)
        if asked.cursor:
            scope = scope & (np.arange(len(scope)) <= start.last_item)
        query, understood = self._understand(self._within_columns(asked))
        encoded = self._encode(query, asked.text)
        matched = self._match_set(encoded, asked.text, scope)
        ranker_for = functools.partial(self._ranker_for, encoded, asked.text)
        other = Rival(functools.partial(rival._ranker_in_own_space, query, asked.text), seed) if rival else None
        builder = ResultBuilder(self.snapshot, self.selection, ranker_for, asked, encoded, scope, matched, other)
        return builder.results(start, understood)

    def group_of(self, key: int, source: int | None) -> list[int]:
        """Return the keys of the items that are one hit with an item, itself included."""
        scope, groups = self.selection.scope(source), self.selection.groups(source)
        if not (0 <= key < len(scope) and scope[key]):
            return []
        return [key] if groups is None else np.flatnonzero(scope & (groups == groups[key])).tolist()

    def complete(self, text: str, k: int) -> list[Completion]:
        """Offer ways to finish a query."""
        return Completer(self.snapshot, self.audience, self.words, self.vocabulary).complete(text, k)

    def ranking(self, asked: Query, among: Integers | None = None) -> Ranking:
        """Rank without building hits. If `among` is given, just the items with those keys are ranked."""
        query, _ = self._understand(self._within_columns(asked))
        encoded = self._encode(query, asked.text)
        allowed = self.selection.allowed(query.where, query.source) & ~encoded.left_out
        if among is not None:
            allowed = allowed & self.snapshot.mask(among)
        if query.target == "texts":
            allowed = allowed[self.snapshot.caption_items]
        return self._ranker_for(encoded, asked.text, allowed).first(query.offset + query.k)

    def matches(self, asked: Query) -> Mask:
        """Mark the items that match a query, without ranking them."""
        query, _ = self._understand(self._within_columns(asked))
        matched = self._match_set(self._encode(query, asked.text), asked.text, self.selection.scope(query.source))
        return matched & self.selection.allowed(query.where, query.source)

    def prepare_texts(self, texts: Sequence[str]) -> None:
        """Encode many queries at once, and store their vectors. Measuring calls this; a search stores nothing."""
        for searcher in {self, self.untuned}:
            encoder = searcher.encoder
            encoder.remember(texts, searcher.snapshot.vectors.of_words(texts, encoder.load().encode_texts))

    def evidence(self, part: Part) -> VisualEvidence:
        """Return what the pictures show of a part. This searcher's encoder must be untuned."""
        snapshot = self.snapshot
        basis = None
        if snapshot.regions:
            with suppress(EncoderError):  # an item is an example even without the encoder, by its whole picture
                basis = self.encoder.load().region_basis
        return VisualEvidence(snapshot, self.ranker.first_stage.standardiser(snapshot.images), part, basis)

    def key_with_picture(self, public_id: str) -> int:
        """Return the key of an item that can be used as an example."""
        key = self.snapshot.store.items.find(public_id)
        if key >= len(self.snapshot.present):
            raise QueryError(f"{public_id!r} is still being indexed. Try again.")
        if not self.snapshot.images.live[key]:
            raise QueryError(f"{public_id!r} has no picture. Choose an item that has one.")
        return key

    def _ranker_for(self, encoded: EncodedQuery, asked_text: str | None, allowed: Mask) -> QueryRanker:
        ranker = QueryRanker(self.ranker, encoded, allowed)
        query, config = encoded.query, self.model.pipeline.config
        is_trained = self.model.pipeline.graphs and self.snapshot.space.spec.aligned
        if not (is_trained and query.text and encoded.parts and query.target == "images"):
            return ranker
        protected, first = np.zeros_like(allowed), kept_hits(query.text, config)
        if encoded.words:
            protected = allowed & protected_items(query.text, encoded.words, self.words, self.snapshot, config)
        if not (first or protected.any()):
            return ranker
        untuned = self.untuned
        if untuned is self:
            untrained = QueryRanker(self._untrained_ranker, encoded, allowed)
        else:
            untrained = untuned._ranker_in_own_space(query, asked_text, allowed)
        return replace(ranker, protection=Protection(untrained, protected, first))

    def _ranker_in_own_space(self, query: Query, asked_text: str | None, allowed: Mask) -> QueryRanker:
        """Rank for another searcher, which may have another encoder and snapshot."""
        present = self.snapshot.present
        encoded = self._encode(replace(query, rescore=False), asked_text)
        return self._ranker_for(encoded, asked_text, resized(allowed, len(present)) & present)

    @functools.cached_property
    def _untrained_ranker(self) -> Ranker:
        return Ranker(self.snapshot, ModelView(self.snapshot, Pipeline(), self.view.features))

    def _within_columns(self, query: Query) -> Query:
        """Where labels are not searched as words, their concepts would give them away."""
        if query.labels_of is None and "names" not in self.audience.columns:
            return replace(query, labels_of=np.zeros(0, bool))
        return query

    def _understand(self, query: Query) -> tuple[Query, list[Understood]]:
        if query.literal or query.target == "texts":
            return query, []
        untuned = self.untuned

        def evidence(text: str) -> VisualEvidence:
            return untuned.evidence(untuned.encoder.text(text))

        context = QueryContext(query, self.snapshot, self.selection, self.words, untuned.encoder.load, evidence)
        understood, constraints = understand(query, context, untuned.feedback.owners_labels(query))
        return self._spell_checked(understood, query.text or "", context), constraints

    def _spell_checked(self, query: Query, asked_text: str, context: QueryContext) -> Query:
        if not (query.text and context.searches_words) or context.is_an_items_name(query.text):
            return query
        untuned = self.untuned

        def showing(word: str) -> Mask:
            if query.mode == "keyword" or not self.snapshot.space.spec.aligned:
                return np.zeros_like(self.visible)
            evidence = context.evidence(word)
            assert evidence.part.calibration
            bar = SHOWN * evidence.part.calibration.spread
            return Matcher(untuned.snapshot, untuned.visible).items_scoring(evidence.pictures, bar)

        speller = Speller(self.vocabulary, untuned.encoder.load, showing, self.model.pipeline.config.learned_stems)
        query = speller.corrected(query, asked_text)
        # Other makers' jeans look just like one brand's.
        return replace(query, by_words_alone=True) if self.vocabulary.is_a_brand(query.text or "") else query

    def _encode(self, query: Query, asked_text: str | None) -> EncodedQuery:
        untuned = self.untuned
        reading = untuned.feedback.read(query, asked_text)
        parts, evidence = self._parts(query, reading), []
        self.ranker.check(query, parts)
        if self.snapshot.space.spec.aligned:
            untuned_parts = parts if untuned is self else untuned._parts(query, reading)
            evidence = [untuned.evidence(part) for part in untuned_parts if part.kind != "vector"]
        negated = self._naming(query, query.without)
        pushed_down = self._naming(query, query.exclude)
        excluded = negated | pushed_down
        words = self._match_words(query, excluded)
        feedback = reading.feedback.without(negated, pushed_down)
        pinned, wrong = self.snapshot.mask(feedback.pinned), self.snapshot.mask(feedback.rejected)
        return EncodedQuery(
            query=query,
            parts=parts,
            words=words,
            evidence=evidence,
            examples=self._examples(query),
            negated=negated,
            excluded=excluded,
            feedback=feedback,
            pinned=pinned,
            rejected=wrong | (self._with_their_groups(wrong, query) & ~pinned),
        )

    def _examples(self, query: Query) -> Mask:
        """Mark the items that are examples, with their groups."""
        ids = (*query.likes, *query.leave_out) if query.target == "images" else ()
        examples = self.snapshot.mask(np.array([self.snapshot.store.items.find(one) for one in ids], np.int64))
        return self._with_their_groups(examples, query)

    def _with_their_groups(self, items: Mask, query: Query) -> Mask:
        """Where a group is one hit, another member would take the place of one that is left out."""
        groups = self.selection.groups(query.source) if query.group and items.any() else None
        return items if groups is None else np.isin(groups, groups[items])

    def _parts(self, query: Query, reading: Reading) -> list[Part]:
        if query.mode == "keyword" and query.target == "images":
            return []
        parts = []
        if reading.text and query.negating_text and reading.text == query.text and not reading.taught:
            parts.append(self.encoder.blend(reading.text, query.negating_text))
        elif reading.text:
            parts.append(replace(self.encoder.text(reading.text), weight=reading.text_weight))
        parts += [self.encoder.image(image, query.box) for image in query.images]
        parts += [self._like(like, query.target) for like in query.likes]
        if query.vector is not None:
            by_captions = query.target == "texts" and self.snapshot.vectors.width("text")
            index = self.snapshot.captions if by_captions else self.snapshot.images
            parts.append(Part("vector", checked_vector(query.vector, index.vectors.width)))
        unwanted = [text for text in (*query.exclude, *query.without) if text not in reading.taught]
        return parts + [replace(self.encoder.text(text), weight=-EXCLUDED_WEIGHT) for text in unwanted]

    def _like(self, public_id: str, target: Target) -> Part:
        keys = np.array([self.key_with_picture(public_id)])
        (vector,) = self.snapshot.images.rows(keys)
        if target == "texts":
            with suppress(EncoderError):  # ready vectors are searched by example even without their encoder
                part = self.encoder.part("image", vector)
                return replace(part, regions=lambda: self.snapshot.vectors.regions_of("items", keys))
        return Part("image", vector)

    def _naming(self, query: Query, texts: Sequence[str]) -> Mask:
        """Mark the items that have all the words of any of the texts."""
        named = np.zeros_like(self.snapshot.present)
        for words in map(self.words.match, texts if query.mode != "visual" else ()):
            named |= words.sure
        return named

    def _match_words(self, query: Query, excluded: Mask) -> WordMatch | None:
        if query.mode == "visual" or not query.text:
            return None
        words = self.words.match(query.text)
        if query.exclude or query.without:
            words.clear(excluded)
        return words

    def _match_set(self, encoded: EncodedQuery, asked_text: str | None, scope: Mask) -> Mask:
        """A tuned encoder has no calibration, so its untuned form decides."""
        judge = self.untuned if self.snapshot.space.spec.aligned else self
        uncalibrated = functools.partial(judge.ranker.first_stage.similarity, encoded.query.target)
        if judge is self:
            return encoded.match_set(self.snapshot, scope, uncalibrated)
        scope = resized(scope, len(judge.snapshot.present)) & judge.snapshot.present
        untuned = judge._encode(replace(encoded.query, rescore=False), asked_text)
        matched = untuned.match_set(judge.snapshot, scope, uncalibrated)
        ranked = self.snapshot.caption_items if encoded.query.target == "texts" else self.snapshot.present
        return resized(matched, len(ranked))


def _needs_untuned_encoder(query: Query) -> bool:
    """Example images and users' vectors are compared in the untuned encoder's space."""
    has_words = bool(query.text or query.exclude)
    if query.vector is None:
        return query.target == "images" and not has_words
    if has_words:
        raise QueryError("A vector is in the untuned encoder's space. Leave out the words, or use --model zero-shot.")
    return True
