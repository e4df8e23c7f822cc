"""A recorded run, and finding runs in what each program saves."""

import json
from collections.abc import Iterator
from typing import Any

import attrs

from pager.data import Json
from pager.formats.base import blocks_of


@attrs.frozen(kw_only=True)
class Run:
    """One conversation, in any of the three formats."""

    messages: list[Any] = attrs.field(repr=False)
    id: str = ""
    source: str = ""
    """The data set or the program that it comes from."""
    place: str = ""
    """The file, and the line, for error messages."""
    tools: list[Json] | None = attrs.field(default=None, repr=False)
    system: Any = attrs.field(default=None, repr=False)
    model: str | None = None
    format: str | None = None


def runs_in_log(lines: list[Json]) -> list[Run] | None:
    """The runs of a log that has a line for each message; None if it is no such log."""
    kinds = {str(line.get("type")) for line in lines if "message" in line or "payload" in line}
    if "response_item" in kinds:
        return [_codex(lines)]
    if kinds & {"user", "assistant"}:
        return list(_claude_code(lines))
    if "message" in kinds:
        return [_pi(lines)]
    return [Run(messages=lines)] if any("role" in line for line in lines) else None


def run_in_record(record: Any) -> Run | None:
    """The run in a list of messages, a request body or a benchmark's result; None if it holds none."""
    if isinstance(record, list):
        is_history = any(isinstance(item, dict) and "role" in item for item in record)
        return Run(messages=record) if is_history else None
    if not isinstance(record, dict):
        return None
    body = record.get("responses_create_params") or record
    messages = next((body[name] for name in ("messages", "traj", "input") if name in body), None)
    if isinstance(messages, str) and "model" in body:
        messages = [{"role": "user", "content": messages}]
    if not isinstance(messages, list):
        return None
    if "input" in body:
        messages = messages + (_at(record, "response", "output") or [])
    name = record.get("id") or record.get("instance_id") or ""
    if "task_id" in record:
        name = f"task-{record['task_id']}-trial-{record.get('trial', 0)}"
    model = (
        body.get("model") or _at(record, "response", "model") or _at(record, "info", "config", "model", "model_name")
    )
    program = "mini-swe-agent" if _at(record, "info", "mini_version") else "tau-bench" if "traj" in record else ""
    return Run(
        # mini-swe-agent ends its list with a note to itself.
        messages=[message for message in messages if _at(message, "role") != "exit"],
        id=str(name),
        source=str(record.get("source") or program),
        tools=body.get("tools"),
        system=body.get("system") or body.get("instructions"),
        model=model if isinstance(model, str) else None,
        format="responses" if "input" in body else "anthropic" if body.get("system") else None,
    )


def _at(value: Any, *path: str) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _codex(lines: list[Json]) -> Run:
    payloads: dict[str, list[Json]] = {"session_meta": [], "turn_context": [], "response_item": []}
    for line in lines:
        payloads.get(str(line.get("type")), []).append(line.get("payload", {}))
    meta = next(iter(payloads["session_meta"]), {})
    return Run(
        messages=[item for item in payloads["response_item"] if item["type"] != "ghost_snapshot"],
        source="codex",
        system=_at(meta, "base_instructions", "text"),
        model=next((context.get("model") for context in payloads["turn_context"]), None),
        format="responses",
    )


def _claude_code(lines: list[Json]) -> Iterator[Run]:
    """Each block of a reply has a line of its own, and each subagent has a conversation of its own."""
    conversations: dict[str, dict[object, Json]] = {}
    seen, models = set(), {}
    for number, line in enumerate(lines):
        uuid = line.get("uuid", number)
        if line.get("type") not in ("user", "assistant") or uuid in seen or line.get("isApiErrorMessage"):
            continue
        seen.add(uuid)
        message = line["message"]
        agent = f"agent-{line.get('agentId', 'sidechain')}" if line.get("isSidechain") else ""
        merged = conversations.setdefault(agent, {}).setdefault(
            message.get("id") or uuid, {"role": line["type"], "content": []}
        )
        merged["content"] += blocks_of(message["content"])
        if str(message.get("model")).startswith("claude"):
            models[agent] = message["model"]
    for agent, messages in conversations.items():
        yield Run(
            messages=list(messages.values()),
            id=agent,
            source="claude-code",
            model=models.get(agent),
            format="anthropic",
        )


def _pi(lines: list[Json]) -> Run:
    """pi has a message format of its own, for any provider. Chat Completions is the nearest."""
    messages: list[Json] = []
    model = None
    for line in lines:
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
            calls = [_pi_call(block) for block in blocks if block["type"] == "toolCall"]
            if text or calls:  # an aborted request leaves an empty reply
                messages.append({"role": role, "content": text} | ({"tool_calls": calls} if calls else {}))
                model = said.get("model")
        elif role == "toolResult":
            messages.append({"role": "tool", "tool_call_id": said["toolCallId"], "content": content})
        elif role == "bashExecution":
            messages.append({"role": "user", "content": f"$ {said['command']}\n{said['output']}"})
        elif content:
            messages.append({"role": "user", "content": content})
    return Run(messages=messages, source="pi", model=model, format="chat")


def _pi_call(block: Json) -> Json:
    arguments = json.dumps(block["arguments"], ensure_ascii=False)
    return {"id": block["id"], "type": "function", "function": {"name": block["name"], "arguments": arguments}}
