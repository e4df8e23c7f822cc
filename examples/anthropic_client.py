"""A plain `anthropic` loop. Only the line with `wrap` is new, and the loop never sees `recall`."""

from anthropic import Anthropic
from stand_in import SCHEMA, TASK, connection, read_log

from pager import Pager

tools = [{"name": "read_log", "input_schema": SCHEMA}]
history = [{"role": "user", "content": TASK}]

with Pager(budget=5000) as pager:
    client = pager.wrap(Anthropic(**connection(path="")))
    while True:
        reply = client.messages.create(model="claude-opus-5-5", max_tokens=1000, messages=history, tools=tools)
        history.append({"role": "assistant", "content": reply.content})
        if reply.stop_reason != "tool_use":
            break
        calls = [block for block in reply.content if block.type == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": call.id, "content": read_log(**call.input)} for call in calls]
        history.append({"role": "user", "content": results})

    print(*(event for event in pager.events if event.kind in ("sweep", "fault")), reply.content[-1].text, sep="\n")
