"""The logs of coding agents, which have a line for each message among lines of bookkeeping."""

import abc
import json

from pager.data import Json
from pager.formats.base import blocks_of
from pager.replay.runs import Run, at


class Log(abc.ABC):
    """Takes a log's lines in order. One that lacks a field raises KeyError or TypeError."""

    def __init__(self) -> None:
        self._messages: list[Json] = []
        self._model: str | None = None

    @abc.abstractmethod
    def read(self, line: Json) -> None: ...

    @abc.abstractmethod
    def runs(self) -> list[Run]: ...


def log_of(lines: list[Json]) -> Log | None:
    """A reader for the program that wrote these lines, if it is a known one."""
    kinds = {str(line.get("type")) for line in lines if "message" in line or "payload" in line}
    if "response_item" in kinds:
        return Codex()
    if kinds & {"user", "assistant"}:
        return ClaudeCode()
    if "message" in kinds:
        return Pi()
    return Messages() if any("role" in line for line in lines) else None


class Messages(Log):
    def read(self, line: Json) -> None:
        self._messages.append(line)

    def runs(self) -> list[Run]:
        return [Run(messages=self._messages)]


class Codex(Log):
    _system = None

    def read(self, line: Json) -> None:
        match line.get("type"):
            case "session_meta":
                self._system = at(line, "payload", "base_instructions", "text")
            case "turn_context":
                self._model = at(line, "payload", "model")
            case "response_item" if line["payload"]["type"] != "ghost_snapshot":
                self._messages.append(line["payload"])

    def runs(self) -> list[Run]:
        return [
            Run(messages=self._messages, source="codex", system=self._system, model=self._model, format="responses")
        ]


class ClaudeCode(Log):
    """Each block of a reply has a line of its own, and each subagent has a conversation of its own."""

    def __init__(self) -> None:
        super().__init__()
        self._agents: dict[str, dict[object, Json]] = {}
        self._seen: set[object] = set()

    def read(self, line: Json) -> None:
        uuid = line.get("uuid", object())
        if line.get("type") not in ("user", "assistant") or uuid in self._seen or line.get("isApiErrorMessage"):
            return
        self._seen.add(uuid)
        message = line["message"]
        agent = f"agent-{line.get('agentId', 'sidechain')}" if line.get("isSidechain") else ""
        messages = self._agents.setdefault(agent, {})
        merged = messages.setdefault(message.get("id") or uuid, {"role": line["type"], "content": []})
        merged["content"] += blocks_of(message["content"])
        if not self._model and str(message.get("model")).startswith("claude"):
            self._model = message["model"]

    def runs(self) -> list[Run]:
        return [
            Run(messages=list(messages.values()), id=agent, source="claude-code", model=self._model, format="anthropic")
            for agent, messages in self._agents.items()
        ]


class Pi(Log):
    """pi has a message format of its own, for any provider. Chat Completions is the nearest."""

    def read(self, line: Json) -> None:
        said = line["message"] if line.get("type") == "message" else {"content": line.get("summary")}
        role, blocks = said.get("role"), blocks_of(said.get("content"))
        text = "\n".join(block["text"] for block in blocks if block["type"] == "text")
        images = [
            {"type": "image_url", "image_url": {"url": f"data:{block['mimeType']};base64,{block['data']}"}}
            for block in blocks
            if block["type"] == "image"
        ]
        content = [{"type": "text", "text": text}, *images] if images else text
        if role == "assistant":
            calls = [self._call(block) for block in blocks if block["type"] == "toolCall"]
            if text or calls:  # an aborted request leaves an empty reply
                self._messages.append({"role": role, "content": text} | ({"tool_calls": calls} if calls else {}))
                self._model = said.get("model")
        elif role == "toolResult":
            self._messages.append({"role": "tool", "tool_call_id": said["toolCallId"], "content": content})
        elif role == "bashExecution":
            self._messages.append({"role": "user", "content": f"$ {said['command']}\n{said['output']}"})
        elif content:
            self._messages.append({"role": "user", "content": content})

    def runs(self) -> list[Run]:
        return [Run(messages=self._messages, source="pi", model=self._model, format="chat")]

    @staticmethod
    def _call(block: Json) -> Json:
        arguments = json.dumps(block["arguments"], ensure_ascii=False)
        return {"id": block["id"], "type": "function", "function": {"name": block["name"], "arguments": arguments}}
