"""The terms that a `reclaim` model applies to."""

from collections.abc import Sequence

from uncloak.features.matching.matcher import Matcher
from uncloak.features.matching.slurs import slurs
from uncloak.features.text.normalize import term_of
from uncloak.warehouse.licences import OWN
from uncloak.warehouse.records import Entry, Example


def listed_slurs(lang: str) -> list[Entry]:
    """The entries of a language's reclaimable.txt."""
    return [Entry(term, "phrase", lang, "uncloak", OWN) for term in slurs(lang)]


def reclaimable_terms(posts: Sequence[Example], lang: str, source: str, licence: str, has_list: bool) -> list[Entry]:
    """The terms that the posts name. Without any, and without a word list, those listed for the posts' languages."""
    named = {(term_of(post.term), post.lang or lang) for post in posts if post.term}
    if named or has_list:
        return [Entry(term, "phrase", code, source, licence) for term, code in sorted(named)]
    return [entry for code in sorted({post.lang or lang for post in posts}) for entry in _for_their_groups(posts, code)]


def _for_their_groups(posts: Sequence[Example], lang: str) -> list[Entry]:
    """The listed slurs that share a neutral name with one in the posts: labels on one group say nothing of another."""
    listed, names = listed_slurs(lang), slurs(lang)
    seen = {names[hit.term] for hits in Matcher(listed).hits([post.text for post in posts]) for hit in hits}
    return [entry for entry in listed if names[entry.term] in seen] or listed
