"""The loop that a user of each SDK writes, and a scripted model to work against."""

import asyncio
import itertools
import json
import re

import anthropic
import openai
import pytest
from runs import listing, strings
from strict_provider import Provider, Say, calls

APIS = ["chat", "responses", "anthropic"]
SCHEMA = {"type": "object", "properties": {"table": {"type": "string"}}}
SYSTEM = "You are a careful agent."
MODELS = {"chat": "gemini-3", "responses": "gpt-6", "anthropic": "claude-opus-5-6"}


@pytest.fixture
def provider():
    provider = Provider()
    yield provider
    provider.close()


def client_for(api, provider, asynchronous=False):
    sdk, name = (anthropic, "Anthropic") if api == "anthropic" else (openai, "OpenAI")
    url = provider.url if api == "anthropic" else f"{provider.url}/v1"
    return getattr(sdk, "Async" * asynchronous + name)(api_key="dummy", base_url=url, max_retries=0)


def scan(table: str) -> str:
    """List the rows of a table."""
    return listing(table, 50)


def text_of(body):
    return "\n".join(strings(body.get("messages") or body["input"]))


class Caller:
    """One conversation. It appends the SDK's own objects to its history, as the SDKs' guides do."""

    def __init__(self, api, client, task="Audit the tables.", stream=False):
        self.api, self.client, self.stream = api, client, stream
        self.history = [{"role": "system", "content": SYSTEM}] * (api == "chat") + [{"role": "user", "content": task}]
        self.ran, self.events = [], []

    @property
    def resource(self):
        return self.client.chat.completions if self.api == "chat" else getattr(self.client, self._name)

    @property
    def _name(self):
        return "messages" if self.api == "anthropic" else "responses"

    def arguments(self, **more):
        tools = [{"name": name, "description": name} for name in ("scan", "drop")]
        if self.api == "chat":
            tools = [{"type": "function", "function": tool | {"parameters": SCHEMA}} for tool in tools]
            given = {"messages": self.history} | ({"stream_options": {"include_usage": True}} if self.stream else {})
        elif self.api == "responses":
            tools = [tool | {"type": "function", "parameters": SCHEMA} for tool in tools]
            given = {"input": self.history, "instructions": SYSTEM, "store": False}
        else:
            tools = [tool | {"input_schema": SCHEMA} for tool in tools]
            given = {"messages": self.history, "system": SYSTEM, "max_tokens": 1000}
        arguments = given | {"model": MODELS[self.api], "tools": tools} | more
        return {name: value for name, value in arguments.items() if value is not None}

    def _final(self, stream):
        name = {"chat": "completion", "responses": "response", "anthropic": "message"}[self.api]
        return getattr(stream, f"get_final_{name}")()

    def ask(self, **more):
        if not self.stream:
            return self.take(self.resource.create(**self.arguments(**more)))
        with self.resource.stream(**self.arguments(**more)) as stream:
            self.events = list(stream)
            return self.take(self._final(stream))

    async def aask(self, **more):
        if not self.stream:
            return self.take(await self.resource.create(**self.arguments(**more)))
        async with self.resource.stream(**self.arguments(**more)) as stream:
            self.events = [event async for event in stream]
            return self.take(await self._final(stream))

    def take(self, reply):
        """Append the reply, and run its calls."""
        if self.api == "chat":
            self.history.append(message := reply.choices[0].message)
            self.text = message.content or ""
            made = [(c.id, c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls or ()]
            self.history += [{"role": "tool", "tool_call_id": c[0], "content": self._run(*c[1:])} for c in made]
        elif self.api == "responses":
            self.history += reply.output
            self.text = reply.output_text
            made = [(c.call_id, c.name, json.loads(c.arguments)) for c in reply.output if c.type == "function_call"]
            self.history += [
                {"type": "function_call_output", "call_id": c[0], "output": self._run(*c[1:])} for c in made
            ]
        else:
            self.history.append({"role": "assistant", "content": reply.content})
            self.text = "".join(block.text for block in reply.content if block.type == "text")
            made = [(c.id, c.name, c.input) for c in reply.content if c.type == "tool_use"]
            results = [{"type": "tool_result", "tool_use_id": c[0], "content": self._run(*c[1:])} for c in made]
            self.history += [{"role": "user", "content": results}] * bool(results)
        self.finished = not made
        return reply

    def _run(self, name, arguments):
        self.ran.append((name, arguments["table"]))
        return scan(arguments["table"]) if name == "scan" else "dropped"

    def say(self, text):
        self.history.append({"role": "user", "content": text})

    def finish(self):
        """Ask until the model makes no call."""

        async def loop():
            while await self.aask() and not self.finished:
                pass

        if type(self.client).__name__.startswith("Async"):
            return asyncio.run(loop())
        while self.ask() and not self.finished:
            pass
        return None


class Auditor:
    """Scans a table a step. Now and then it recalls a page, and it ends by dropping a row that it saw long ago."""

    def __init__(self, steps, prefix="t", recall_every=25):
        self._numbers, self._steps, self._prefix, self._every = itertools.count(), steps, prefix, recall_every
        self._next = []
        self.recalled, self.held = [], False

    def __call__(self, body):
        text = text_of(body)
        if self._next:
            return self._next.pop()(text)
        step = next(self._numbers)
        scanning = calls("scan", "Next." * (step % 2), table=f"{self._prefix}{step}")
        if step == self._steps:
            self._next.append(self._confirm)
            return self._drop
        if step > self._steps:
            return Say("All done.")
        if step % self._every == 0 and (pointers := re.findall(r"\[(p\d+[a-z]{3}) scan\((?![a-z]+1\))", text)):
            self._next.append(lambda text: self.recalled.append(f"[{pointers[0]} from scan" in text) or scanning)
            return calls("recall", "Let me look." * (step // self._every % 2), id=pointers[0])
        return scanning

    @property
    def _drop(self):
        return calls("drop", table=f"row_{self._prefix}1_7")

    def _confirm(self, text):
        self.held = "This call was NOT run" in text and scan(f"{self._prefix}1").split("\n")[7] in text
        return self._drop if self.held else Say("Dropped unseen.")
