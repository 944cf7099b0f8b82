"""Offers ways to finish a query that is being typed. It encodes nothing."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, zip_longest

from crosslens.description import holds_codes
from crosslens.errors import QueryError
from crosslens.index.snapshot import Snapshot
from crosslens.records import Completion, Integers, Item, printable
from crosslens.search.audience import OWNER, Audience
from crosslens.search.bm25 import KeywordIndex
from crosslens.search.vocabulary import Vocabulary
from crosslens.store.item_terms import FIELD
from crosslens.terms import STOP_WORDS, content_words, fold, phrase, spelling_key, terms, word_spans

MAX_CHARACTERS = 200
_ENDINGS = 4
_ITEMS_READ = 24
_LONGEST_VALUE, _LONGEST_TITLE = 60, 150  # characters
_OF_EACH_KIND = 3


@dataclass(frozen=True)
class Completer:
    """All that it offers comes from the parts and the items that the audience sees."""

    snapshot: Snapshot
    audience: Audience
    words: KeywordIndex
    vocabulary: Vocabulary

    def complete(self, text: str, k: int) -> list[Completion]:
        """Return up to `k` completions: past queries, then values such as brands, the next word, and titles."""
        if k < 1:
            raise QueryError("k must be at least 1.")
        text = printable(text).lstrip()
        if not terms(text) or len(text) > MAX_CHARACTERS:
            return []
        past = self.snapshot.store.past_queries.starting(text, self.audience.source, k)
        past = [query for query in past if any(len(self.vocabulary.having(word)) for word in content_words(query))]
        kinds = [[Completion(query, "query") for query in past], self._codes(text, k), *self._from_words(text)]
        # A few of each kind come first, so that no kind crowds out the others.
        ordered = chain(*(own[:_OF_EACH_KIND] for own in kinds), *zip_longest(*kinds))
        distinct: dict[str, Completion] = {}
        for completion in filter(None, ordered):
            distinct.setdefault(spelling_key(completion.text), completion)
            if len(distinct) == k:
                break
        return list(distinct.values())

    def _codes(self, text: str, k: int) -> list[Completion]:
        start, found = phrase(text), []
        for item in self._read(self.words.with_partial_code(text)[:k]):
            written = [(name, item.display[name]) for name in item.fields if self._reads_field(name)]
            written += [("id", item.id)] if self.audience.reads("id") else []
            found += [Completion(code, name) for name, code in written if phrase(code).startswith(start)]
        return sorted(found, key=lambda completion: completion.text)

    def _from_words(self, text: str) -> list[list[Completion]]:
        """Find the likeliest last words, and then the values and titles of some items that have them."""
        vocabulary = self.vocabulary
        *head, start = terms(text, query=True)
        head = [self._known(word) for word in head]
        among = vocabulary.narrowed(head)
        endings = [choice.text for choice in vocabulary.completions(start, among, _ENDINGS)]
        if text[-1].isspace() or not endings:
            endings = self._known(start).split()[-1:]
        head = [word for word in " ".join(head).split() if word not in STOP_WORDS]
        before = text[: word_spans(text)[-1][0]] if word_spans(text) else ""
        joined_to = before.rpartition(" ")[2]  # as the "t-" of "t-sh"
        values, titles, next_words = Counter[Completion](), Counter[Completion](), []
        for ending in endings:
            having = vocabulary.having(ending)
            keys = having[among[having]]
            items = self._read(keys[:: 1 + len(keys) * len(endings) // _ITEMS_READ])
            for completion, count in Counter(one for item in items for one in self._phrases(item)).items():
                if _has_words(completion.text, [*head, ending]):
                    (titles if completion.kind == "title" else values)[completion] += (
                        count * len(keys) // len(items) + 1
                    )
            fits = ending.startswith(start) and all(among[vocabulary.having(word)].any() for word in head)
            if fits and any(self._spells(item, fold(joined_to) + ending) for item in items):
                next_words.append(Completion(before + ending, "word"))
        return [[one for one, _ in values.most_common()], next_words, [one for one, _ in titles.most_common()]]

    def _spells(self, item: Item, word: str) -> bool:
        """Say whether an item that has a word's stem has it in this form. Else the form may be a hidden item's."""
        captions = item.captions if self.audience.reads("captions") else []
        texts = chain((one.text for one in self._phrases(item)), captions)
        return (self.audience == OWNER and word.isalpha()) or any(word in fold(text) for text in texts)

    def _known(self, word: str) -> str:
        """Return a word as the items spell it, if it is near one of theirs."""
        vocabulary = self.vocabulary
        if word in STOP_WORDS or not word.isalpha() or len(vocabulary.having(word)):
            return word
        return vocabulary.likeliest(word, vocabulary.visible, corrects=True, completes=False) or word

    def _read(self, keys: Integers) -> list[Item]:
        return list(self.snapshot.store.items.read(keys.tolist(), self.audience.source).values())

    def _reads_field(self, name: str) -> bool:
        return self.audience.reads("fields") or self.audience.reads(FIELD + name)

    def _phrases(self, item: Item) -> Iterator[Completion]:
        if self.audience.reads("captions") and item.captions and len(item.captions[0]) <= _LONGEST_TITLE:
            yield Completion(item.captions[0], "title")
        for name, value in item.fields.items():
            for one in value if isinstance(value, list) else [value]:
                is_short = isinstance(one, str) and len(one) <= _LONGEST_VALUE and "://" not in one
                if is_short and self._reads_field(name) and not holds_codes(name):
                    yield Completion(str(one).rpartition(" > ")[2], name)
        for part, own in (("keyword", item.keywords), ("label", item.labels)):
            if self.audience.reads(f"{part}s"):
                yield from (Completion(one, part) for one in own)


def _has_words(text: str, words: list[str]) -> bool:
    """Say whether each of the words starts one of the text's."""
    folded = fold(text)
    if not all(word in folded for word in words):
        return False
    own = terms(text)
    return all(any(term.startswith(word) for term in own) for word in words)
