"""The usual HTTP and model clients, unchanged."""

import asyncio
import concurrent.futures
import datetime
import json
import random
import sqlite3
import time
import uuid
from pathlib import Path

import aiohttp
import anthropic
import httpx
import openai
import requests
from case import Case

import golem


def post_with_aiohttp(url, data):
    async def post():
        async with aiohttp.ClientSession() as session, session.post(url, data=data) as response:
            return await response.text()

    return asyncio.run(post())


def post_with_async_httpx(url, data):
    async def post():
        async with httpx.AsyncClient() as client:
            return (await client.post(url, content=data)).text

    return asyncio.run(post())


POSTERS = {
    "requests": lambda url, data: requests.post(url, data=data).text,
    "httpx": lambda url, data: httpx.post(url, content=data).text,
    "async httpx": post_with_async_httpx,
    "aiohttp": post_with_aiohttp,
}


def class_name(error):
    return f"{type(error).__module__.partition('.')[0]}.{type(error).__name__}"


@golem.agent
class Http(Case):
    def post(self, client: str):
        return POSTERS[client](f"{self.url}/ask", self._question("question"))

    def _error_from(self, client, url):
        def ask(client):
            client(base_url=url, api_key="made-up", max_retries=0).models.list()

        askers = {
            "openai": lambda *_: ask(openai.OpenAI),
            "anthropic": lambda *_: ask(anthropic.Anthropic),
        }
        try:
            (POSTERS | askers)[client](url, b"hello")
        except Exception as error:
            return class_name(error), f"{error} {error.__cause__}"

    def errors_from(self, clients: list[str], url: str):
        with concurrent.futures.ThreadPoolExecutor(len(clients)) as pool:
            return list(pool.map(lambda client: self._error_from(client, url), clients))

    def timeouts(self):
        names = []
        for library, timeout in (requests, (60, 0.05)), (httpx, httpx.Timeout(60, read=0.05)):
            try:
                library.get(f"{self.url}/silent", timeout=timeout)
            except Exception as error:
                names.append(class_name(error))
        return names

    def upload(self):
        files = {"file": ("notes.txt", self._question("question"))}
        return [client.post(f"{self.url}/ask", files=files).text for client in (requests, httpx)]

    def thread_pool_race(self, count: int):
        def ask(number):
            return number, session.post(f"{self.url}/ask", self._question(number)).text

        with requests.Session() as session, concurrent.futures.ThreadPoolExecutor(4) as pool:
            futures = [pool.submit(ask, number) for number in range(count)]
            return [future.result() for future in concurrent.futures.as_completed(futures)]

    async def aiohttp_race(self, count: int):
        async def ask(number):
            async with session.post(f"{self.url}/ask", data=self._question(number)) as response:
                return number, await response.text()

        async with aiohttp.ClientSession() as session:
            return [await task for task in asyncio.as_completed(map(ask, range(count)))]

    async def web_socket(self):
        async with aiohttp.ClientSession() as session:
            await session.ws_connect(self.url)


@golem.agent
class Chat(Case):
    """Each prompt holds the time and random values, and is kept in a file and in a database."""

    def __init__(self, name: str, url: str) -> None:
        super().__init__(name, url)
        self.openai = openai.OpenAI(base_url=f"{url}/v1", api_key="made-up")
        self.async_openai = openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="made-up")
        self.anthropic = anthropic.Anthropic(base_url=url, api_key="made-up")
        self.async_anthropic = anthropic.AsyncAnthropic(base_url=url, api_key="made-up")
        self.db = sqlite3.connect("/workspace/chat.db", isolation_level=None)
        self.db.execute("create table said (prompt, answer, draw default (random()))")

    def _request(self):
        prompt = f"{time.time()} {datetime.datetime.now()} {random.random()} {uuid.uuid4()}"
        return {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": prompt}]}

    def _keep(self, request, answer):
        pair = request["messages"][0]["content"], answer
        self.db.execute("insert into said (prompt, answer) values (?, ?)", pair)
        with open("/workspace/chat.jsonl", "a") as file:
            print(json.dumps(pair), file=file)
        return pair

    def kept(self):
        lines = Path("/workspace/chat.jsonl").read_text().splitlines()
        return list(map(json.loads, lines)), self.db.execute("select * from said").fetchall()

    def openai_sync(self):
        completion = self.openai.chat.completions.create(**(request := self._request()))
        return self._keep(request, completion.choices[0].message.content)

    def openai_stream(self):
        chunks = self.openai.chat.completions.create(**(request := self._request()), stream=True)
        return self._keep(request, "".join(c.choices[0].delta.content or "" for c in chunks))

    def openai_responses_stream(self):
        request = self._request()
        with self.openai.responses.stream(model="m", input=request["messages"]) as stream:
            return self._keep(request, stream.get_final_response().output_text)

    async def openai_async(self):
        request = self._request()
        completion = await self.async_openai.chat.completions.create(**request)
        return self._keep(request, completion.choices[0].message.content)

    async def openai_async_stream(self):
        async with self.async_openai.chat.completions.stream(**(request := self._request())) as s:
            return self._keep(request, (await s.get_final_completion()).choices[0].message.content)

    def anthropic_sync(self):
        message = self.anthropic.messages.create(**(request := self._request()))
        return self._keep(request, message.content[0].text)

    def anthropic_stream(self):
        with self.anthropic.messages.stream(**(request := self._request())) as stream:
            return self._keep(request, "".join(stream.text_stream))

    async def anthropic_async(self):
        message = await self.async_anthropic.messages.create(**(request := self._request()))
        return self._keep(request, message.content[0].text)

    async def anthropic_async_stream(self):
        async with self.async_anthropic.messages.stream(**(request := self._request())) as stream:
            return self._keep(request, await stream.get_final_text())

    async def racing_streams(self, count: int):
        """Gives the pieces of all the answers in the order that they came."""
        pieces, create = [], self.async_openai.chat.completions.create

        async def read(request):
            async for chunk in await create(**request, stream=True):
                pieces.append((request["messages"][0]["content"], chunk.choices[0].delta.content))

        await asyncio.gather(*(read(self._request()) for _ in range(count)))
        return pieces

    def retried(self):
        client = self.openai.with_options(base_url=f"{self.url}/flaky")
        completion = client.chat.completions.create(**(request := self._request()))
        return self._keep(request, completion.choices[0].message.content)
