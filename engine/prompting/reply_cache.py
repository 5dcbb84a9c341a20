"""Every reply that a model has given, by request, so that none is paid for twice."""

import hashlib
import json
import threading
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from uuid import uuid4

from engine.file_cache import content_key
from engine.prompting.prompts import Conversation
from engine.prompting.replies import Reply


def request_key(conversation: Conversation) -> str:
    return hashlib.sha256(json.dumps(conversation, sort_keys=True).encode()).hexdigest()


class ReplyCache:
    """One model's replies, in a folder of files that are only appended to.

    Each process writes a file of its own, so that no lock is needed. A line is a checksum and then JSON. One that a
    kill cut short, or that is damaged, is ignored.
    """

    def __init__(self, root: Path | None, identity: Sequence[object], max_reply_tokens: int) -> None:
        """Read the stored replies of the model with this identity. With no `root`, replies are kept only in memory."""
        self._max_reply_tokens = max_reply_tokens
        self._replies: dict[str, Reply] = {}
        self._lock = threading.Lock()
        self._own_file = None
        if root:
            folder = root / content_key(*identity)
            self._own_file = folder / f"{uuid4().hex}.replies"
            for file in sorted(filter(Path.is_file, folder.glob("*.replies"))):
                self._read_file(file)

    def get(self, key: str) -> Reply | None:
        return self._replies.get(key)

    def add(self, key: str, reply: Reply) -> None:
        """Store a reply. A failure to write it raises, since going on would pay for replies that a kill would lose."""
        content = json.dumps({"request": key, "max_reply_tokens": self._max_reply_tokens, **asdict(reply)}).encode()
        with self._lock:
            if self._own_file:
                self._own_file.parent.mkdir(parents=True, exist_ok=True)
                with self._own_file.open("ab") as file:
                    file.write(_checksum(content) + b" " + content + b"\n")
            self._replies[key] = reply

    def _read_file(self, path: Path) -> None:
        with suppress(OSError), path.open("rb") as file:
            for line in file:
                checksum, _, content = line.rstrip(b"\n").partition(b" ")
                if checksum == _checksum(content):
                    with suppress(ValueError, TypeError, KeyError):
                        fields = json.loads(content)
                        key = fields.pop("request")
                        max_reply_tokens = fields.pop("max_reply_tokens")
                        self._offer(key, max_reply_tokens, Reply(**fields))

    def _offer(self, key: str, max_reply_tokens: int, reply: Reply) -> None:
        """Take a stored reply if it had this limit, or if it ended by itself under a lower one."""
        if max_reply_tokens == self._max_reply_tokens:
            self._replies[key] = reply
        elif max_reply_tokens < self._max_reply_tokens and reply.ending in ("complete", "refused"):
            self._replies.setdefault(key, reply)


def _checksum(content: bytes) -> bytes:
    return b"%08x" % zlib.crc32(content)
