"""Records agents on one server, then replays them all on another."""

import functools
import json
import os
import socket
import subprocess
import sys

import trustme
from support.models import McpServer, Models
from support.web import Web, fresh_word

PYTHON = os.environ.get("GOLEM_TEST_PYTHON")
ROUNDS = int(os.environ.get("GOLEM_TEST_ROUNDS", "1"))
_LATENCY_SECONDS = 0.01


@functools.cache
def python_version():
    code = "import sys; print('%d.%d' % sys.version_info[:2], end='')"
    return subprocess.check_output([PYTHON or sys.executable, "-c", code], text=True)


class Site(Web):
    """Has the stand-ins, and `/ask`, which answers each question with a fresh word."""

    def __init__(self, authority=None):
        super().__init__(authority)
        self.latency, self.answers = _LATENCY_SECONDS, {}
        self.models, self.mcp = Models(self), McpServer(self)
        self.routes |= {"/ask": self._answer, "/silent": lambda exchange: exchange.hold()}

    def _answer(self, exchange):
        word = self.answers[exchange.body.decode()] = fresh_word()
        exchange.reply(word.encode(), content_type="text/plain")


class Agent:
    """Its attributes are the agent's methods."""

    def __init__(self, server, agent_type, name, site):
        self.id = f"{agent_type}({json.dumps(name)}, {json.dumps(site.url)})"
        self.server, self.site, self.name = server, site, name

    def __getattr__(self, method):
        return functools.partial(self.server.call, self.id, method)

    def failure(self, method, *arguments):
        return self.server.failure(self.id, method, *arguments)

    def answer_to(self, question):
        return self.site.answers[f"{self.name} {question}"]

    def numbered_answers(self, count):
        return [[number, self.answer_to(number)] for number in range(count)]


class Recording:
    def __init__(self, server, authority):
        self.server = server
        self.sites = {"http": Site(), "https": Site(authority), "untrusted": Site(trustme.CA())}
        # Bound but not listening, so that nothing else can take the port.
        self._closed = socket.socket()
        self._closed.bind(("127.0.0.1", 0))
        self.closed_url = f"http://127.0.0.1:{self._closed.getsockname()[1]}"
        self._agents = []

    def agent(self, agent_type, test_name, scheme="http"):
        agent = Agent(self.server, agent_type, f"{test_name}-{fresh_word()}", self.sites[scheme])
        self._agents.append(agent)
        return agent

    def _requests_seen(self):
        return [(seen.path, seen.key) for site in self.sites.values() for seen in site.seen]

    def replay_in(self, folder):
        tokens = {agent.id: agent.token() for agent in self._agents}
        self.server.close()
        successor = self.server.copy_to(folder)
        seen = self._requests_seen()
        try:
            successor.start()
            divergences = [f"{a}: {found}" for a in tokens if (found := successor.divergence(a))]
            assert not divergences, "\n".join(divergences)
            assert {agent: successor.call(agent, "token") for agent in tokens} == tokens
            assert self._requests_seen() == seen
        finally:
            successor.close()

    def close(self):
        self.server.kill()
        self._closed.close()
        for site in self.sites.values():
            site.close()
