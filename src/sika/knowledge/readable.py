"""Gives a text file's words as a reader sees them, since markup and escapes would hide them from a search."""

import email
import email.policy
import html
import json
import re

from sika.documents import text

PAGE_EXTENSIONS = (".html", ".htm", ".svg")

_JSON_EXTENSIONS = (".json", ".jsonl", ".ipynb")
_MAIL_HEADERS = ("Subject", "From", "To", "Cc")
_MARKUP = re.compile(r"<(script|style)\b.*?(?:</\1\s*>|\Z)|<[^<>]*>", re.DOTALL | re.IGNORECASE)
# These can stand inside a word.
_INLINE_TAG = re.compile(r"</?(?:b|i|u|em|strong|mark|wbr)(?:\s[^<>]*)?/?>", re.IGNORECASE)
_JSON_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\[nrt"\\/])+')


def text_of(data: bytes, extension: str) -> str:
    """Return nothing for a file that is not text, which is then found by its name alone."""
    if extension == ".eml":
        return _of_mail(data)
    if "\0" in (content := text.decode(data)):
        return ""
    if extension in _JSON_EXTENSIONS:
        return _JSON_ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), content)
    return _of_page(content) if extension in PAGE_EXTENSIONS else content


def _of_page(content: str) -> str:
    return html.unescape(_MARKUP.sub(" ", _INLINE_TAG.sub("", content)))


def _of_mail(data: bytes) -> str:
    try:
        mail = email.message_from_bytes(data, policy=email.policy.default)
        lines = [str(mail[name]) for name in _MAIL_HEADERS if name in mail]
        if body := mail.get_body(("plain", "html")):
            content = body.get_content()
            lines.append(_of_page(content) if body.get_content_subtype() == "html" else content)
    except Exception:  # The parser raises errors of many kinds for a malformed header or an unknown charset.
        return text.decode(data)
    return "\n".join(lines)
