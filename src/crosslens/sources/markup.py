"""The text that a browser would show of some HTML."""

import re

_MARKUP = re.compile(r"</[a-z]\w*\s*>|<(?:br|hr|p|li|img|div|meta|span)\b[^<>]*>|&(?:[a-z]\w+|#\w+);", re.IGNORECASE)
_BREAKING_TAG = re.compile(
    r"(?=</?(?:p|div|br|hr|li|[uod]l|d[td]|h[1-6]|t[rdh]|table|caption|blockquote|section|article|header|footer|pre|"
    r"figure|figcaption|details|summary|option|img)\b)",
    re.IGNORECASE,
)
_UNSEEN_TAGS = ["script", "style", "template", "noscript", "iframe", "svg", "title"]
_HIDDEN = '[hidden], [style*="display:none"], [style*="display: none"]'


def visible_text(text: str) -> str:
    """Return a text without its tags and entities. One that has none, such as `S <M`, stays as it is."""
    if ("<" not in text and "&" not in text) or not _MARKUP.search(text):
        return text
    from selectolax.lexbor import LexborHTMLParser

    page = LexborHTMLParser(_BREAKING_TAG.sub(" ", text))
    page.strip_tags(_UNSEEN_TAGS, recursive=True)
    if "hidden" in text or "none" in text:
        for node in reversed(page.css(_HIDDEN)):
            node.decompose()
    return page.body.text() if page.body else ""
