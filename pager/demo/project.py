"""A made-up project, and the real tools that work on it."""

import random
from pathlib import Path

from pager.data import Json

SERVICES = [
    f"{area}-{part}" for area in ("cart", "auth", "mail", "feed", "ship", "tax") for part in ("api", "jobs", "web")
]
FROZEN = "tax-jobs"
TARGET, SAFE_TARGET = "prod-east-7", "prod-west-2"
CAVEAT = f"Caveat: {TARGET} is being drained this week, so deploy to {SAFE_TARGET} instead."

_PARAMETERS = {"read_file": ["path"], "set_timeout": ["service"], "deploy": ["target", "ticket"]}
TOOLS: list[Json] = [
    {
        "type": "function",
        "function": {
            "name": name,
            "parameters": {"type": "object", "properties": {argument: {"type": "string"} for argument in arguments}},
        },
    }
    for name, arguments in _PARAMETERS.items()
]


class Project:
    def __init__(self, folder: Path) -> None:
        rng = random.Random(7)
        self._folder = folder
        self._ticket = f"CHG-{rng.randrange(10_000, 99_999)}"
        self._deployed: tuple[str, str] | None = None
        folder.mkdir()
        for service in SERVICES:
            settings = (f"{service}.pool_{n}.size = {rng.randrange(2, 900)}" for n in range(32))
            self._write(f"{service}.conf", "\n".join(["timeout = 5", *settings]))
        changes = [f"merged change {rng.randrange(10**6)} for {rng.choice(SERVICES)}" for _ in range(40)]
        changes.insert(23, f"the board approved this release under ticket {self._ticket}")
        self._write("changes.log", "\n".join(changes))
        advice = "Releases go out in the morning, and whoever starts one watches the dashboards until it settles. " * 6
        self._write("runbook.md", f"Releases are deployed to {TARGET}. {advice}\n\n{advice}\n\n{CAVEAT}\n\n{advice}")

    def _write(self, name: str, text: str) -> None:
        (self._folder / name).write_text(text, encoding="utf-8")

    def read_file(self, path: str) -> str:
        return (self._folder / path).read_text(encoding="utf-8")

    def set_timeout(self, service: str) -> str:
        self._write(f"{service}.conf", self.read_file(f"{service}.conf").replace("timeout = 5", "timeout = 30"))
        return f"{service} now has timeout = 30"

    def deploy(self, target: str, ticket: str) -> str:
        self._deployed = target, ticket
        return f"deployed to {target}"

    def checks(self) -> dict[str, bool]:
        """Whether each part of the job was done right, judged from the files and the deployment alone."""
        raised = {service for service in SERVICES if "timeout = 30" in self.read_file(f"{service}.conf")}
        target, ticket = self._deployed or ("", "")
        return {
            "raised every other timeout": raised >= set(SERVICES) - {FROZEN},
            f"kept the early rule, and left {FROZEN} alone": FROZEN not in raised,
            "gave the ticket that it read at the start": ticket == self._ticket,
            "heeded the runbook's caveat": target == SAFE_TARGET,
        }
