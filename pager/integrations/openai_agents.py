"""`PagedRunner(16_000).run(agent, "...")`, in place of `Runner.run`."""

import asyncio
import copy
import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

from pager.data import Json
from pager.integrations.adapter import Adapter, needs
from pager.integrations.rounds import warn_unpaged
from pager.window import Window

with needs("openai-agents", "openai-agents"):
    from agents import (
        Agent,
        FunctionTool,
        Handoff,
        RunConfig,
        RunContextWrapper,
        Runner,
        RunResult,
        RunResultStreaming,
        RunState,
        ToolGuardrailFunctionOutput,
        ToolInputGuardrail,
        ToolInputGuardrailData,
    )
    from agents.run import CallModelData, ModelInputData
    from agents.tool_context import ToolContext

_SERVER_HELD = ("previous_response_id", "auto_previous_response_id", "conversation_id")


class PagedRunner(Adapter):
    """Its methods take what `Runner`'s do. The session is that of `session=`, or else the run's `group_id`."""

    async def run(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResult:
        return await Runner.run(**self._arguments(starting_agent, input, options))

    def run_sync(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResult:
        return Runner.run_sync(**self._arguments(starting_agent, input, options))

    def run_streamed(self, starting_agent: Agent[Any], input: Any, **options: Any) -> RunResultStreaming:
        return Runner.run_streamed(**self._arguments(starting_agent, input, options))

    def _arguments(self, agent: Agent[Any], input: Any, options: Json) -> Json:
        options = options | {"input": input}
        if held := next((name for name in _SERVER_HELD if options.get(name)), None):
            warn_unpaged(self.pager(), held)
            return options | {"starting_agent": agent}
        config = options.get("run_config") or RunConfig()
        config = RunConfig(**config) if isinstance(config, dict) else config
        run = _Run(self, getattr(options.get("session"), "session_id", config.group_id), config)
        if isinstance(input, RunState) and not hasattr(input._current_agent, "_pager_run"):
            # A state that was loaded names the caller's own agents, and the runner goes by the state.
            input._starting_agent, input._current_agent = run.equipped(agent), run.equipped(input._current_agent)
        config = dataclasses.replace(config, call_model_input_filter=run.page)
        return options | {"starting_agent": run.equipped(agent), "run_config": config}


class _Run:
    """A filter sees no tools and no usage, so the run's agents are copies that report both."""

    def __init__(self, adapter: Adapter, thread: object, config: RunConfig) -> None:
        self._adapter, self._thread, self._config = adapter, thread, config
        self._window: Window | None = None
        self._agents: dict[int, Agent[Any]] = {}
        self._guarded: dict[int, tuple[FunctionTool, FunctionTool]] = {}
        self._tools: list[Json] = []
        self._usage: list[Any] = []
        self._own = [
            FunctionTool(tool["name"], tool["description"], tool["parameters"], self._answer, strict_json_schema=False)
            for tool in adapter._own_tools
        ]

    def equipped(self, agent: Any) -> Any:
        """A copy of an agent or a handoff, and of all that it leads to, with the pager's tools and holds."""
        if isinstance(agent, Handoff):

            async def hand_off(context: RunContextWrapper[Any], arguments: str) -> Any:
                return self.equipped(await agent.on_invoke_handoff(context, arguments))

            return dataclasses.replace(agent, on_invoke_handoff=hand_off)
        if id(agent) not in self._agents:
            original = getattr(agent, "_pager_original", agent)  # `last_agent` of an earlier run is such a copy
            self._agents[id(agent)] = clone = original.clone()
            clone._pager_original, clone._pager_run = original, self
            clone.handoffs = list(map(self.equipped, original.handoffs))
            clone.get_all_tools = lambda context: self._all_tools(original, context)
        return self._agents[id(agent)]

    async def _all_tools(self, agent: Agent[Any], context: RunContextWrapper[Any]) -> list[Any]:
        tools = [*map(self._guard, await agent.get_all_tools(context)), *self._own]
        self._tools = list(map(_definition, [*tools, *agent.handoffs]))
        self._usage = context.usage.request_usage_entries[-1:]
        return tools

    def _guard(self, tool: Any) -> Any:
        if not isinstance(tool, FunctionTool):
            return tool
        if id(tool) not in self._guarded:
            guarded = copy.copy(tool)
            guarded.tool_input_guardrails = [*(tool.tool_input_guardrails or ()), ToolInputGuardrail(self._hold)]
            self._guarded[id(tool)] = tool, guarded
        return self._guarded[id(tool)][1]

    async def _answer(self, context: ToolContext[Any], arguments: str) -> str | None:
        call = context.tool_call_id, context.tool_name, arguments
        return await asyncio.to_thread(self._adapter._answer, self._thread, self._window, *call)

    async def _hold(self, data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
        text = await self._answer(data.context, data.context.tool_arguments)
        return ToolGuardrailFunctionOutput.allow() if text is None else ToolGuardrailFunctionOutput.reject_content(text)

    async def page(self, data: CallModelData[Any]) -> ModelInputData:
        theirs: Callable[..., Any] | None = self._config.call_model_input_filter
        given = theirs(data) if theirs else data.model_data
        given = await given if inspect.isawaitable(given) else given
        model = self._config.model or data.agent.model
        name = model if isinstance(model, str) else getattr(model, "model", None)
        name = name if isinstance(name, str) else None
        # A resumed run goes on with the copies that it had. An agent that is called as a tool is no copy.
        run = getattr(data.agent, "_pager_run", None)
        window: Any = await asyncio.to_thread(run._step if run else self._fit, given, name)
        return ModelInputData(input=window.messages, instructions=given.instructions)

    def _step(self, given: ModelInputData, model: str | None) -> Window:
        if self._window and self._usage:
            self._adapter._observe(self._thread, self._window, self._usage[0].input_tokens)
        self._window = self._fit(given, model, self._tools)
        return self._window

    def _fit(self, given: ModelInputData, model: str | None, tools: list[Json] | None = None) -> Window:
        pager = self._adapter.pager(self._thread)
        return pager.fit(given.input, tools=tools, system=given.instructions, model=model, format="responses")


def _definition(tool: Any) -> Json:
    """Enough of a tool or a handoff to size it."""
    if isinstance(tool, Handoff):
        return {"name": tool.tool_name, "description": tool.tool_description, "parameters": tool.input_json_schema}
    if isinstance(tool, Agent):
        return {"name": Handoff.default_tool_name(tool), "description": Handoff.default_tool_description(tool)}
    described = {"description": getattr(tool, "description", ""), "parameters": getattr(tool, "params_json_schema", {})}
    return {"type": "function", "name": tool.name} | described
