"""Looks up what the owner has said about a query, and fits its concepts."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from crosslens.index.snapshot import Snapshot
from crosslens.index.whitening import Whitening, whitening_of
from crosslens.records import Integers, Mask
from crosslens.search.feedback.concept import Concept
from crosslens.search.feedback.effect import ConceptSignal, Feedback
from crosslens.search.feedback.labels import NamedLabel, named_labels
from crosslens.search.feedback.meaning import NO_MEANING, Meaning, meaning_of
from crosslens.search.query import Part, Query, QueryEncoder
from crosslens.search.understanding import without_spans
from crosslens.search.visual import VisualEvidence
from crosslens.store.marks import StoredMark
from crosslens.terms import terms

# Chosen by benchmarks/concepts.py. Weights are relative to that of the query's text.
MOST_WEIGHT = 2.0
HALF_WEIGHT_AT = 10
"""The number of examples at which a concept has half of `MOST_WEIGHT`, beside a name that means something."""
CONDITION_WEIGHT = 1.0
_COUNTER_EXAMPLE_WORTH = 0.3
_LONE_EXAMPLE = 0.6  # nothing shows what a first example has in common with others, so it counts for less
_COHERENT = 2.0  # the held-out score from which examples are trusted in full
_LEAST_NAME_WEIGHT = 0.25
_PLAINLY_SHOWN = 0.5
_MAX_CONCEPTS = 4


@dataclass(frozen=True)
class Reading:
    """A query's feedback, and what is left of it for the encoder."""

    feedback: Feedback
    text: str | None
    text_weight: float = 1.0
    taught: frozenset[str] = frozenset()
    """Those of the unwanted texts that concepts stand for."""


class FeedbackReader:
    """`snapshot`, `encoder` and `evidence` are the untuned encoder's."""

    def __init__(self, snapshot: Snapshot, encoder: QueryEncoder, evidence: Callable[[Part], VisualEvidence]) -> None:
        self._snapshot = snapshot
        self._store = snapshot.store
        self._encoder = encoder
        self._evidence = evidence
        self._fitted = functools.lru_cache(maxsize=8)(self._fit)

    def read(self, query: Query, asked_text: str | None) -> Reading:
        """`query` has been understood, and `asked_text` is its text as it was typed."""
        if query.target == "texts":
            return Reading(Feedback(), query.text)
        reading = self._read_labels(query) if query.text else Reading(Feedback(), None)
        return self._read_marks(query, asked_text, self._read_unwanted(query, reading))

    def owners_labels(self, query: Query) -> list[NamedLabel]:
        """Return the labels in a query's text that the owner gave, which are not to be read as anything else."""
        return [label for label in self._labels(query.text or "", query) if self._store.labels.is_owners(label.key)]

    def concept(self, name: str) -> ConceptSignal | None:
        """Return a label's concept as a search for it has it, or None if no item with a picture has the label."""
        query = Query(text=name)
        labels = [label for label in self._labels(name, query) if label.end - label.start == len(name)]
        examples = self._examples(labels[0], query) if labels else None
        if not examples or not (examples[0] & self._snapshot.images.live).any():
            return None
        return self._signal(labels[0].name, *examples, self._meaning(name, examples[0]), name)

    def _read_marks(self, query: Query, asked_text: str | None, reading: Reading) -> Reading:
        """Those for "boots" hold for "boots under 50" too. An example image makes it another query."""
        if not (asked_text and query.uses_marks) or query.has_example:
            return reading
        own = marks = self._visible_marks(asked_text, query)
        if query.text and query.text != asked_text:
            marked = {mark.item for mark in own}
            marks = own + [mark for mark in self._visible_marks(query.text, query) if mark.item not in marked]
        if not marks:
            return reading
        concepts = reading.feedback.concepts
        # A label's concept has learned from the marks on its name already.
        if query.text and query.mode != "keyword" and all(one.is_a_condition for one in concepts):
            concepts = [*concepts, *self._from_marks(marks, reading.text)]
        overruling = _keys(own, right=True)
        rejected = np.union1d(reading.feedback.rejected, _keys(marks, right=False))
        feedback = replace(
            reading.feedback,
            concepts=concepts,
            pinned=_keys(marks, right=True),
            overruling=overruling,
            rejected=np.setdiff1d(rejected, overruling),
        )
        return replace(reading, feedback=feedback)

    def _visible_marks(self, text: str, query: Query) -> list[StoredMark]:
        return [mark for mark in self._store.marks.of_query(text) if query.uses_labels or not mark.for_label]

    def _labels(self, text: str, query: Query) -> list[NamedLabel]:
        return named_labels(text, self._store)[:_MAX_CONCEPTS] if query.uses_labels else []

    def _labelled(self, label: NamedLabel, query: Query) -> Mask:
        labelled = self._snapshot.mask(self._store.fields.with_text("label", [label.name]))
        if query.labels_of is not None:
            labelled &= self._snapshot.mask(np.flatnonzero(query.labels_of))
        return labelled

    def _examples(self, label: NamedLabel, query: Query) -> tuple[Mask, Mask]:
        """Return a label's examples and counter-examples, counting the marks on its name."""
        marks = self._store.marks.of_query(label.name) if query.uses_marks else []
        right, wrong = (self._snapshot.mask(_keys(marks, right=right)) for right in (True, False))
        return (self._labelled(label, query) | right) & ~wrong, wrong

    def _read_labels(self, query: Query) -> Reading:
        assert query.text
        labels = self._labels(query.text, query)
        if len(labels) == 1 and not without_spans(query.text, labels):
            return self._read_name(labels[0], query)
        if query.mode == "keyword":
            return Reading(Feedback(), query.text)
        concepts, replaced = [], []
        for label in labels:
            if signal := self._condition(label, query):
                concepts.append(signal)
                replaced += [label] if signal.replaces_name else []
        between = query.text[replaced[0].end : replaced[-1].start] if replaced else ""
        any_concept = "or" in terms(between)
        text = without_spans(query.text, replaced) if replaced else query.text
        # For "or", an item is out only if it is neither.
        wrong = [one.counter_examples for one in concepts if one.replaces_name]
        rejected = np.all(wrong, axis=0) if any_concept else np.any(wrong, axis=0)
        feedback = Feedback(concepts, any_concept, rejected=np.flatnonzero(rejected))
        if text is None and self._puts_labelled_first(query):
            having = [self._labelled(label, query) for label in replaced]
            labelled = np.any(having, axis=0) if any_concept else np.all(having, axis=0)
            feedback = replace(feedback, labelled=np.flatnonzero(labelled))
        return Reading(feedback, text)

    @staticmethod
    def _puts_labelled_first(query: Query) -> bool:
        """Visual mode does not go by an item's words, and an example image asks for what is nearest to it."""
        return query.mode != "visual" and not query.has_example

    def _read_name(self, label: NamedLabel, query: Query) -> Reading:
        """The query is a label and nothing more."""
        assert query.text
        examples, counter_examples = self._examples(label, query)
        labelled = np.flatnonzero(self._labelled(label, query) & self._puts_labelled_first(query))
        feedback = Feedback(labelled=labelled, rejected=np.flatnonzero(counter_examples))
        if query.mode == "keyword" or not (examples & self._snapshot.images.live).any():
            return Reading(feedback, query.text)
        typed = query.text[label.start : label.end]
        meaning = self._meaning(typed, examples)
        is_a_word = meaning.ordinary or self._is_an_everyday_word(label.name)
        if is_a_word and meaning.shown < _PLAINLY_SHOWN and not self._store.labels.is_owners(label.key):
            return Reading(Feedback(), query.text)  # such as a table's colour label "red"
        signal = self._signal(label.name, examples, counter_examples, meaning, typed)
        feedback = replace(feedback, concepts=[replace(signal, is_a_condition=query.has_example)])
        return Reading(feedback, None) if signal.replaces_name else Reading(feedback, query.text, meaning.weight)

    def _condition(self, label: NamedLabel, query: Query) -> ConceptSignal | None:
        """Return the concept of a label among other words. A table's labels leave ordinary words as they are."""
        assert query.text
        examples, counter_examples = self._examples(label, query)
        if not (examples & self._snapshot.images.live).any():
            return None
        meaning = self._meaning(label.name, examples)
        if meaning.weight >= _LEAST_NAME_WEIGHT and not self._store.labels.is_owners(label.key):
            return None
        # Beside other words a name is either kept whole or left out, so only a plain meaning keeps it.
        meaning = meaning if meaning.weight == 1 else NO_MEANING
        signal = self._signal(label.name, examples, counter_examples, meaning, label.name)
        # "A cat at home" is about the owner's home only if the photos of that have something in common.
        is_coherent = np.count_nonzero(examples) > 1 and signal.concept.level >= _COHERENT
        if not is_coherent and self._is_an_everyday_word(query.text[label.start : label.end]):
            return None
        weight = CONDITION_WEIGHT if signal.replaces_name else min(signal.weight, CONDITION_WEIGHT) / 2
        return replace(signal, weight=weight, is_a_condition=True)

    def _is_an_everyday_word(self, typed: str) -> bool:
        return typed.islower() and all(self._encoder.load().usual_case(word) == "lower" for word in typed.split())

    def _read_unwanted(self, query: Query, reading: Reading) -> Reading:
        """A search without Berta pushes down her like, not what the encoder makes of her name."""
        concepts, taught = list(reading.feedback.concepts), set()
        for text in (*query.exclude, *query.without) if query.mode != "keyword" else ():
            unwanted = self._read_labels(replace(query, text=text))
            if unwanted.text is None:
                taught.add(text)
                concepts += [
                    replace(one, weight=-CONDITION_WEIGHT, is_a_condition=True) for one in unwanted.feedback.concepts
                ]
        return replace(reading, feedback=replace(reading.feedback, concepts=concepts), taught=frozenset(taught))

    def _from_marks(self, marks: list[StoredMark], text: str | None) -> list[ConceptSignal]:
        right, wrong = (self._snapshot.mask(_keys(marks, right=right)) for right in (True, False))
        if not ((right | wrong) & self._snapshot.images.live).any():
            return []
        return [self._signal(None, right, wrong, Meaning(1.0, ordinary=True), text)]

    def _meaning(self, name: str, examples: Mask) -> Meaning:
        if not self._snapshot.space.spec.aligned:
            return NO_MEANING
        evidence = self._evidence(self._encoder.text(name))
        return meaning_of(evidence, examples & self._snapshot.images.live, self._encoder.load())

    def _signal(
        self, name: str | None, examples: Mask, counter_examples: Mask, meaning: Meaning, text: str | None
    ) -> ConceptSignal:
        """Weigh a concept against its name: by the number of its examples, and by how much they have in common."""
        replaces_name = meaning.weight < _LEAST_NAME_WEIGHT
        finds_regions = not replaces_name and meaning.shown > 0 and self._snapshot.space.spec.aligned
        hint = text if finds_regions else None
        pictured = self._snapshot.images.live
        positives, negatives = np.flatnonzero(examples & pictured), np.flatnonzero(counter_examples & pictured)
        concept = self._fitted(positives.tobytes(), negatives.tobytes(), hint)
        weight = 1.0
        if not replaces_name:
            count = max(len(positives) - _LONE_EXAMPLE, 0) + _COUNTER_EXAMPLE_WORTH * len(negatives)
            earned = count / (count + HALF_WEIGHT_AT) * min(max(concept.level / _COHERENT, 0), 1)
            weight = MOST_WEIGHT * (meaning.weight * earned + 1 - meaning.weight)
        adds_matches = weight >= 1 or meaning.shown < 1
        return ConceptSignal(concept, weight, examples, counter_examples, name, replaces_name, adds_matches)

    def _fit(self, positives: bytes, negatives: bytes, hint: str | None) -> Concept:
        snapshot = self._snapshot
        return Concept(
            snapshot,
            self._whitening,
            self._encoder.load().region_basis,
            positives=snapshot.mask(np.frombuffer(positives, np.int64)),
            negatives=snapshot.mask(np.frombuffer(negatives, np.int64)),
            hint=self._evidence(self._encoder.text(hint)).vector if hint else None,
        )

    @functools.cached_property
    def _whitening(self) -> Whitening:
        return whitening_of(self._snapshot, self._encoder.load())


def _keys(marks: list[StoredMark], *, right: bool) -> Integers:
    return np.array([mark.item for mark in marks if mark.right == right], np.int64)
