"""What each way in costs on top of `fit`, with no network: `python benchmarks/doors.py`.

A step adds a call and its result to a history, and goes through the door. It is timed against the same step done by
hand: `fit`, and for a client also sending that window with the bare client. The medians are compared.
"""

import asyncio
import gc
import inspect
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

from pager import Pager

BUDGET = 16_000
SMALL, LONG = 20, 2000
SCHEMA = {"type": "object", "properties": {"table": {"type": "string"}}}
Step = Callable[[], Any]
Door = tuple[Callable[[int], None], Step, Step]
"""Appends the nth turn to the histories; takes the step by hand; takes it through the door."""


class Timing(NamedTuple):
    by_hand_ms: float
    door_ms: float

    @property
    def added_ms(self) -> float:
        return self.door_ms - self.by_hand_ms


def rows(n: int) -> str:
    return "\n".join(f"row_{n}_{line} amber basin cedar = {n * line % 997}" for line in range(6))


def turn(format: str, n: int) -> list[dict[str, Any]]:
    id, arguments = f"c{n}", {"table": f"table_{n}"}
    function = {"name": "scan", "arguments": json.dumps(arguments)}
    if format == "chat":
        call = {"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": function}]}
        return [call, {"role": "tool", "tool_call_id": id, "content": rows(n)}]
    if format == "responses":
        result = {"type": "function_call_output", "call_id": id, "output": rows(n)}
        return [{"type": "function_call", "call_id": id} | function, result]
    return [
        {"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "scan", "input": arguments}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": rows(n)}]},
    ]


def canned(format: str, stream: bool) -> bytes:
    """A reply with one call, which the wrapper has to check."""
    said, usage = turn(format, 0)[0], {"input_tokens": 9, "prompt_tokens": 9, "output_tokens": 1}
    events: list[dict[str, Any]]
    if format == "chat":
        reply = {"id": "r", "choices": [{"index": 0, "message": said, "finish_reason": "tool_calls"}], "usage": usage}
        deltas = [{"content": "Next."}, {"tool_calls": [said["tool_calls"][0] | {"index": 0}]}]
        events = [{"id": "r", "choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        events.append({"id": "r", "choices": [], "usage": usage})
    elif format == "responses":
        reply = {"id": "r", "output": [said], "usage": usage}
        events = [{"type": f"response.output_item.{end}", "output_index": 0, "item": said} for end in ("added", "done")]
        events = [{"type": "response.created", "response": {"id": "r", "output": []}}, *events]
        events.append({"type": "response.completed", "response": reply})
    else:
        reply = said | {"id": "r", "type": "message", "usage": usage}
        events = [
            {"type": "message_start", "message": reply | {"content": []}},
            {"type": "content_block_start", "index": 0, "content_block": said["content"][0]},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": usage},
        ]
    frames = (f"event: {event.get('type', 'message')}\ndata: {json.dumps(event)}\n\n" for event in events)
    return ("".join(frames) if stream else json.dumps(reply)).encode()


def client(format: str, store: str, *, asynchronous: bool = False, stream: bool = False) -> Door:
    import anthropic
    import httpx2
    import openai

    content, headers = canned(format, stream), {"content-type": "text/event-stream" if stream else "application/json"}
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, content=content, headers=headers))
    sdk, name = (anthropic, "Anthropic") if format == "anthropic" else (openai, "OpenAI")
    http = (httpx2.AsyncClient if asynchronous else httpx2.Client)(transport=transport)
    bare = getattr(sdk, "Async" * asynchronous + name)(api_key="none", base_url="http://127.0.0.1", http_client=http)
    pager, wrapped = Pager(BUDGET, store=store), Pager(BUDGET, store=store).wrap(bare)
    history, key = [{"role": "user", "content": "Audit the tables."}], "input" if format == "responses" else "messages"
    tool = {"name": "scan", "input_schema" if format == "anthropic" else "parameters": SCHEMA}
    tool = {"chat": {"type": "function", "function": tool}, "responses": tool | {"type": "function"}}.get(format, tool)
    options = {"model": "gpt-6", "stream": stream} | ({"max_tokens": 100} if format == "anthropic" else {})

    async def read(reply: Any) -> None:
        reply = await reply
        if stream:
            async for _ in reply:
                pass

    def send(client: Any, **request: Any) -> Any:
        api = client.chat.completions if format == "chat" else getattr(client, key.replace("input", "responses"))
        reply = api.create(**options | request)
        return read(reply) if asynchronous else stream and list(reply)

    def by_hand() -> Any:
        request = pager.fit(history, tools=[tool], model="gpt-6", format=format).request
        # The quickest way to send it: `openai` checks a history against its types unless it is in `extra_body`.
        return send(bare, **{key: [], "tools": request["tools"], "extra_body": {key: request[key]}})

    return lambda n: history.extend(turn(format, n)), by_hand, lambda: send(wrapped, tools=[tool], **{key: history})


def plain_fit(format: str, store: str) -> tuple[list[Any], Step]:
    pager, history = Pager(BUDGET, store=store), [{"role": "user", "content": "Audit the tables."}]
    return history, lambda: pager.fit(history, tools=[{"name": "scan", "parameters": SCHEMA}], format=format)


def scan(table: str) -> str:
    """List a table."""
    return table


def langchain(store: str, *, asynchronous: bool = False) -> Door:
    """The hooks for one model call and one tool call."""
    from langchain.agents.middleware import ModelRequest, ModelResponse, ToolCallRequest
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
    from langchain_core.tools import tool

    from pager.integrations.langchain import PagerMiddleware

    adapter, (history, by_hand) = PagerMiddleware(BUDGET, store=store), plain_fit("chat", store)
    messages: list[Any] = [HumanMessage("Audit the tables.", id="first")]
    call = {"id": "c", "name": "scan", "args": {"table": "t"}}
    reply = AIMessage("", tool_calls=[call], usage_metadata={"input_tokens": 9, "output_tokens": 1, "total_tokens": 10})
    model, response = GenericFakeChatModel(messages=iter([])), ModelResponse([reply])
    asking = ModelRequest(model=model, messages=messages, tools=[tool(scan)], state={"messages": messages})
    calling = ToolCallRequest(call, None, {"messages": [messages[0], reply]}, None)

    def append(n: int) -> None:
        history.extend(turn("chat", n))
        messages.append(AIMessage("", tool_calls=[{"id": f"c{n}", "name": "scan", "args": {"table": f"table_{n}"}}]))
        messages.append(ToolMessage(rows(n), tool_call_id=f"c{n}"))

    def step() -> None:
        adapter.wrap_model_call(asking, lambda _: response)
        adapter.wrap_tool_call(calling, lambda _: None)

    async def respond(_: Any) -> Any:
        return response

    async def astep() -> None:
        await adapter.awrap_model_call(asking, respond)
        await adapter.awrap_tool_call(calling, respond)

    return append, by_hand, astep if asynchronous else step


def openai_agents(store: str) -> Door:
    """Listing the tools, the input filter, and one tool's guardrail."""
    import agents
    from agents.run import CallModelData, ModelInputData

    from pager.integrations.openai_agents import PagedRunner, _Run

    history, by_hand = plain_fit("responses", store)
    agent = agents.Agent(name="auditor", tools=[agents.function_tool(scan)])
    run = _Run(PagedRunner(BUDGET, store=store), None, agents.RunConfig())
    context = agents.RunContextWrapper(None)
    call = SimpleNamespace(context=SimpleNamespace(tool_call_id="c", tool_name="scan", tool_arguments="{}"))

    async def step() -> None:
        tools = run.tools(agent, agent.tools, context)
        await run.page(CallModelData(ModelInputData(history, None), agent, None))
        context.usage.add(agents.Usage(requests=1, input_tokens=9, total_tokens=9))
        await tools[0].tool_input_guardrails[0].run(call)

    return lambda n: history.extend(turn("responses", n)), by_hand, step


def pydantic_ai(store: str) -> Door:
    """The hooks before and after one model request, and around one tool call."""
    from pydantic_ai import ModelRequest, ModelResponse, ToolCallPart, ToolDefinition, ToolReturnPart, UserPromptPart
    from pydantic_ai.models import ModelRequestContext, ModelRequestParameters

    from pager.integrations.pydantic_ai import PagerCapability

    adapter, (history, by_hand) = PagerCapability(BUDGET, store=store), plain_fit("responses", store)
    messages: list[Any] = [ModelRequest([UserPromptPart("Audit the tables.")])]
    tool, call = ToolDefinition(name="scan", parameters_json_schema=SCHEMA), ToolCallPart("scan", {"table": "t"})
    ctx, reply = SimpleNamespace(conversation_id="c", run_id="r"), ModelResponse([call])
    request = ModelRequestContext(
        model=SimpleNamespace(model_name="gpt-6", system="openai"),
        messages=messages,
        model_settings=None,
        model_request_parameters=ModelRequestParameters(function_tools=[tool]),
    )

    def append(n: int) -> None:
        history.extend(turn("responses", n))
        request.messages.append(ModelResponse([ToolCallPart("scan", {"table": f"table_{n}"}, f"c{n}")]))
        request.messages.append(ModelRequest([ToolReturnPart("scan", rows(n), f"c{n}")]))

    async def run(_: Any) -> None:
        pass

    async def step() -> None:
        await adapter.prepare_model_request(ctx, request)
        await adapter.after_model_request(ctx, request_context=request, response=reply)
        await adapter.wrap_tool_execute(ctx, call=call, tool_def=tool, args={}, handler=run)

    return append, by_hand, step


DOORS: dict[str, Callable[[str], Door]] = {
    f"{format}{', async' * asynchronous}{', stream' * stream}": partial(
        client, format, asynchronous=asynchronous, stream=stream
    )
    for format in ("chat", "responses", "anthropic")
    for asynchronous in (False, True)
    for stream in (False, True)
} | {
    "langchain": langchain,
    "langchain, async": partial(langchain, asynchronous=True),
    "openai-agents": openai_agents,
    "pydantic-ai": pydantic_ai,
}


def measure(door: str, messages: int, steps: int = 40, clock: Callable[[], float] = time.process_time) -> Timing:
    """The median step through one of `DOORS`, going on from a history of that many messages.

    CPU time is the default, since on a busy machine the wall time of a hop between threads is the scheduler's.
    """

    async def run(store: str) -> Timing:
        append, *ways = DOORS[door](store)
        times: list[list[float]] = [[], []]
        for n in range(messages // 2 + steps):
            append(n)
            for index in ((0, 1), (1, 0))[n % 2] if n >= messages // 2 - 3 else ():
                started = clock()
                if inspect.isawaitable(pending := ways[index]()):
                    await pending
                times[index].append(1000 * (clock() - started))
        return Timing(*(statistics.median(taken[3:]) for taken in times))

    with tempfile.TemporaryDirectory() as store:
        timing = asyncio.run(run(store))
        gc.collect()  # the pagers let go of the store before it is removed
    return timing


if __name__ == "__main__":
    print(
        f"{'ms a step':26}{f'{SMALL} messages':>22}{f'{LONG:,} messages':>22}\n{'':26}"
        + f"{'by hand':>12}{'added':>10}" * 2
    )
    for name in DOORS:
        timings = [measure(name, messages) for messages in (SMALL, LONG)]
        print(f"{name:26}" + "".join(f"{timing.by_hand_ms:12.2f}{timing.added_ms:10.2f}" for timing in timings))
