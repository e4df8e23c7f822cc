"""A real model with a small context: the bare client overflows, and the wrapped one carries on. Needs `openai`.

Get llama.cpp (`micromamba install -c conda-forge llama.cpp`) and a GGUF file of HuggingFaceTB/SmolLM2-135M-Instruct,
or of any other chat model. Then:

    llama-server -m smollm2.gguf --ctx-size 1024 --parallel 1 --host 127.0.0.1 --port 8080
    python examples/llama_cpp_server.py http://127.0.0.1:8080/v1
"""

import sys
from collections import Counter

from openai import BadRequestError, OpenAI

from pager import Pager

TURNS = 24


def chat(client: OpenAI) -> str:
    history, largest = [{"role": "system", "content": "Sum up each report in one sentence."}], 0
    for day in range(1, TURNS + 1):
        report = " ".join(f"On day {day}, pump {pump} moved {day * pump * 7} litres." for pump in range(1, 9))
        history.append({"role": "user", "content": report})
        try:
            response = client.chat.completions.create(model="smollm2", messages=history, max_tokens=20, temperature=0)
        except BadRequestError as error:
            return f"refused at turn {day}: {error.message}"
        history.append({"role": "assistant", "content": response.choices[0].message.content})
        largest = max(largest, response.usage.prompt_tokens)
    return f"finished {TURNS} turns; the largest prompt had {largest} tokens"


bare = OpenAI(base_url=sys.argv[1], api_key="none")
print("bare:", chat(bare))
# The second budget is too high on purpose: the server's refusal sets it right.
for budget in (900, 4000):
    with Pager(budget) as pager:
        outcome = chat(pager.wrap(bare))
        kinds = Counter(event.kind for event in pager.events)
        print(f"budget {budget}: {outcome}; {kinds['sweep']} sweeps, {kinds['overflow']} overflows")
