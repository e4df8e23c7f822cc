"""Made-up agent runs, and checks on windows that share no code with the product."""

import json
import random
from collections import Counter

WORDS = [
    "amber",
    "basin",
    "cedar",
    "delta",
    "ember",
    "fjord",
    "grove",
    "harbor",
    "inlet",
    "juniper",
    "kettle",
    "meadow",
]


def count(text):
    """A counter that needs no vocabulary, so that sizes in tests are the same everywhere."""
    return -(-len(text) // 4)


def user(text):
    return {"role": "user", "content": text}


def said(text):
    return {"role": "assistant", "content": text}


def call(name, id="c1", /, **arguments):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def calling(*calls, text=None):
    return {"role": "assistant", "content": text, "tool_calls": list(calls)}


def result(id, text):
    return {"role": "tool", "tool_call_id": id, "content": text}


def turn(name, output, id="c1", /, **arguments):
    return [calling(call(name, id, **arguments)), result(id, output)]


def listing(seed, lines=20):
    """About 11 tokens a line of output that looks like data."""
    rng = random.Random(seed)
    return "\n".join(f"row_{seed}_{n} {' '.join(rng.choices(WORDS, k=4))} = {rng.randrange(999)}" for n in range(lines))


def prose(seed, sentences=30):
    rng = random.Random(seed)
    return " ".join(" ".join(rng.choices(WORDS, k=9)).capitalize() + "." for _ in range(sentences))


def work(turns, start=0, lines=20):
    steps = range(start, start + turns)
    return [m for n in steps for m in turn("scan", listing(n, lines), f"w{n}", table=f"table_{n}")]


def opening(task="Audit the tables."):
    return [{"role": "system", "content": "You are a careful agent."}, user(task)]


def histories(messages):
    """The history before each reply, and the whole."""
    ends = [i for i, m in enumerate(messages) if i and m.get("role") == "assistant"]
    return [messages[:end] for end in [*ends, len(messages)]]


def drive(pager, messages, **options):
    return [pager.fit(history, **options) for history in histories(messages)]


def strings(value):
    if isinstance(value, dict):
        return [text for item in value.values() for text in strings(item)]
    if isinstance(value, list):
        return [text for item in value for text in strings(item)]
    return [value] if isinstance(value, str) else []


def shown(window, role=None):
    return "\n".join(strings([m for m in window.messages if role in (None, m.get("role"))]))


def size(messages, counter=count):
    """Of Chat Completions messages, as OpenAI's cookbook counts them."""
    total = 3
    for message in messages:
        content = message.get("content") or ""
        texts = [content] if isinstance(content, str) else [part.get("text", "") for part in content]
        texts += [text for made in message.get("tool_calls", ()) for text in made["function"].values()]
        total += 3 + sum(map(counter, texts))
    return total


def assert_valid_chat(messages):
    waiting = Counter()
    for message in messages:
        if message["role"] == "tool":
            assert waiting[message["tool_call_id"]] > 0, "a result has no call"
            waiting[message["tool_call_id"]] -= 1
        else:
            assert not +waiting, "a call has no result"
            assert message.get("tool_calls") != []
            waiting = Counter(made["id"] for made in message.get("tool_calls") or ())
    assert not +waiting, "a call has no result"


def to_anthropic(messages):
    converted = []
    for message in messages:
        if message["role"] == "tool":
            block = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": message["content"]}
            if converted and isinstance(converted[-1]["content"], list) and converted[-1]["role"] == "user":
                converted[-1]["content"].append(block)
            else:
                converted.append({"role": "user", "content": [block]})
        elif message.get("tool_calls"):
            text = [{"type": "text", "text": message["content"]}] if message["content"] else []
            uses = [
                {"type": "tool_use", "id": c["id"], "name": f["name"], "input": json.loads(f["arguments"])}
                for c in message["tool_calls"]
                for f in [c["function"]]
            ]
            converted.append({"role": "assistant", "content": text + uses})
        else:
            converted.append({"role": message["role"], "content": message["content"] or ""})
    return converted


def to_responses(messages):
    items = []
    for message in messages:
        if message["role"] == "tool":
            items.append(
                {"type": "function_call_output", "call_id": message["tool_call_id"], "output": message["content"]}
            )
            continue
        if message["content"] or not message.get("tool_calls"):
            items.append({"role": message["role"], "content": message["content"] or ""})
        items += [
            {"type": "function_call", "call_id": c["id"], **c["function"]} for c in message.get("tool_calls") or ()
        ]
    return items


def recall(pager, window=None, **arguments):
    return pager.answer(call("recall", "r1", **arguments), window)["content"]


def kinds(pager, kind):
    return [event for event in pager.events if event.kind == kind]
