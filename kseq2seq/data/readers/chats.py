"""Chats in JSON, as pairs of a user's turn and the answer to it."""

from collections.abc import Callable, Iterator
from itertools import groupby, pairwise
from typing import Any

from kseq2seq.data.readers.reader import Row

_ROLES = {
    **dict.fromkeys(["user", "human"], "user"),
    **dict.fromkeys(["assistant", "gpt", "chatgpt", "bard", "bing", "model", "bot"], "assistant"),
    **dict.fromkeys(["system", "developer", "tool", "function", "function_call", "observation"]),
}
"""The side that each role of a chat speaks for. Messages of a role without one are skipped."""


def messages_of(record: Any) -> list[dict[str, Any]]:
    """The messages of a chat, as OpenAI and ShareGPT write them. Another record has none."""
    for value in record.values() if isinstance(record, dict) else [record]:
        if isinstance(value, list) and all(isinstance(item, dict) for item in value):
            keys = {key for item in value for key in item}
            if keys >= {"role", "content"} or keys >= {"from", "value"}:
                return value
    return []


def chat_rows(records: Callable[[], Iterator[tuple[int, Any]]], name: str) -> Iterator[Row]:
    """Each turn of the user, with the answer to it."""
    for number, record in records():
        place = f"{name}, line {number:,}"
        if not (messages := [_role_and_text(message, place) for message in messages_of(record)]):
            raise ValueError(f"{place}: not a chat like the first. Mend or delete it.")
        spoken = [(role, text) for role, text in messages if role and text]
        # Several messages in a row from one speaker make one turn.
        groups = groupby(spoken, key=lambda message: message[0])
        turns = [(role, " ".join(text for _, text in group)) for role, group in groups]
        for (role, question), (_, answer) in pairwise(turns):
            if role == "user":
                yield Row(number, [question, answer])


def _role_and_text(message: dict[str, Any], place: str) -> tuple[str | None, str]:
    """The content of a message is a text, or a list of parts, of which some may be images."""
    role = str(message.get("role", message.get("from"))).strip().lower()
    if role not in _ROLES:
        raise ValueError(
            f"{place}: the role {role!r:.40} is unknown. Use user, assistant or system."
        )
    content = message.get("content", message.get("value"))
    parts = content if isinstance(content, list) else [content]
    texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
    return _ROLES[role], " ".join(text for text in texts if isinstance(text, str)).strip()
