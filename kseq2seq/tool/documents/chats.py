"""Chats in JSON, as pairs of a user's turn and the answer to it."""

from collections.abc import Callable, Iterator
from itertools import groupby, pairwise
from typing import Any

from kseq2seq.tool.documents.reader import Row

_ROLES = {
    **dict.fromkeys(["user", "human"], "user"),
    **dict.fromkeys(["assistant", "gpt", "chatgpt", "bard", "bing", "model", "bot"], "assistant"),
    **dict.fromkeys(["system", "developer", "tool", "function", "function_call", "observation"]),
}
"""The side that each role of a chat speaks for. Messages of a role without one are skipped."""

_ANSWER_KEYS = ("chosen", "completion", "rejected")


def messages_of(record: Any) -> list[dict[str, Any]]:
    """The messages of a chat, as OpenAI, ShareGPT and TRL write them. Another record has none."""
    fields = record if isinstance(record, dict) else {"": record}
    chats = {key: value for key, value in fields.items() if _is_chat(value)}
    if not chats:
        return []
    # Data for fine-tuning may keep the last answer apart, and a rejected one beside it.
    others = (chat for key, chat in chats.items() if not key.startswith(_ANSWER_KEYS))
    start = next(others, None) or [{"role": "user", "content": fields.get("prompt")}]
    answer: Any = fields.get("chosen") or fields.get("completion")
    if isinstance(answer, list) and _is_chat(answer):
        is_whole_chat = any(_ROLES.get(_role(message)) == "user" for message in answer)
        return answer if is_whole_chat else start + answer
    return [*start, answer if _is_chat([answer]) else {"role": "assistant", "content": answer}]


def _is_chat(value: Any) -> bool:
    if not (isinstance(value, list) and all(isinstance(item, dict) for item in value)):
        return False
    keys = {key for item in value for key in item}
    return keys >= {"role", "content"} or keys >= {"from", "value"}


def chat_rows(records: Callable[[], Iterator[tuple[int, Any]]], name: str) -> Iterator[Row]:
    """Each turn of the user with the answer to it, unless that answer is marked as bad."""
    for number, record in records():
        place = f"{name}, line {number:,}"
        if not (messages := messages_of(record)):
            raise ValueError(f"{place}: not a chat like the first. Mend or delete it.")
        spoken = []
        for message in messages:
            role, text = _role_and_text(message, place)
            # An answer with a weight of 0 is not to be learned, but it still ends the user's turn.
            is_bad = role == "assistant" and message.get("weight") in ("0", "0.0")
            if role and text:
                spoken.append((role, "" if is_bad else text))
        # Several messages in a row from one speaker make one turn.
        groups = groupby(spoken, key=lambda message: message[0])
        turns = [(role, " ".join(text for _, text in group if text)) for role, group in groups]
        for (role, question), (_, answer) in pairwise(turns):
            if role == "user" and answer:
                yield Row(number, [question, answer])


def _role(message: dict[str, Any]) -> str:
    return str(message.get("role", message.get("from"))).strip().lower()


def _role_and_text(message: dict[str, Any], place: str) -> tuple[str | None, str]:
    """The content of a message is a text, or a list of parts, of which some may be images."""
    role = _role(message)
    if role not in _ROLES:
        raise ValueError(
            f"{place}: the role {role!r:.40} is unknown. Use user, assistant or system."
        )
    content = message.get("content", message.get("value"))
    parts = content if isinstance(content, list) else [content]
    texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
    return _ROLES[role], " ".join(text for text in texts if isinstance(text, str)).strip()
