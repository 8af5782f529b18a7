"""Clients of services, and helpers for calling them."""

import asyncio
import io
import time
from urllib.parse import urlsplit

import anyio
import boto3
import httpx
import mcp
import redis
import tenacity
import trio
import uvloop
import websockets
from case import Case
from google import genai

import golem


@golem.agent
class Services(Case):
    async def call_mcp_tool(self):
        async with mcp.Client(f"{self.url}/mcp") as client:
            (tool,) = (await client.list_tools()).tools
            result = await client.call_tool(tool.name, {"word": self.name})
        return result.content[0].text

    def _gemini(self):
        return genai.Client(api_key="made-up", http_options={"base_url": self.url})

    def gemini(self):
        with self._gemini() as client:
            return client.models.generate_content(model="m", contents=self.name).text

    async def gemini_stream(self):
        async with self._gemini().aio as client:
            chunks = await client.models.generate_content_stream(model="m", contents=self.name)
            return "".join([chunk.text async for chunk in chunks])

    def use_bucket(self, small: str, large: str):
        s3 = boto3.client("s3", endpoint_url=self.url)
        version = s3.put_object(Bucket="bucket", Key=small, Body=self.name.encode())["VersionId"]
        s3.upload_fileobj(io.BytesIO(b"0123456789" * 900_000), "bucket", large)
        s3.download_file("bucket", small, "/workspace/download")
        keys = [found["Key"] for found in s3.list_objects_v2(Bucket="bucket")["Contents"]]
        link = s3.generate_presigned_url("get_object", {"Bucket": "bucket", "Key": small})
        with open("/workspace/download") as file:
            return version, file.read(), keys, link

    def retry(self):
        attempts = []

        @tenacity.retry(wait=tenacity.wait_random(0.01, 0.03), stop=tenacity.stop_after_delay(60))
        def third_time_lucky():
            attempts.append((time.monotonic(), self._ask(len(attempts))))
            if len(attempts) < 3:
                raise ConnectionError

        third_time_lucky()
        return attempts

    async def anyio_tasks(self):
        send, receive = anyio.create_memory_object_stream(10)

        async def in_a_task(number):
            await send.send((number, await self._ask_async(number)))

        def in_a_thread(number):
            anyio.from_thread.run(send.send, (number, self._ask(number)))

        with anyio.move_on_after(0.02) as scope:
            await anyio.sleep_forever()
        with send:
            async with anyio.create_task_group() as group:
                for number in range(3):
                    group.start_soon(in_a_task, number)
                    group.start_soon(anyio.to_thread.run_sync, in_a_thread, number + 3)
        return scope.cancelled_caught, [pair async for pair in receive]

    def trio_tasks(self):
        async def ask(client, number):
            response = await client.post(f"{self.url}/ask", content=self._question(number))
            pairs.append((number, response.text))

        async def ask_all():
            async with httpx.AsyncClient() as client, trio.open_nursery() as nursery:
                for number in range(4):
                    nursery.start_soon(ask, client, number)

        pairs = []
        trio.run(ask_all)
        return pairs

    def anyio_portal(self):
        with anyio.from_thread.start_blocking_portal() as portal:
            return portal.call(self._ask_async, "portal")

    def use_redis(self):
        redis.Redis("127.0.0.1", urlsplit(self.url).port).ping()

    async def use_async_redis(self):
        await redis.asyncio.Redis(host="127.0.0.1", port=urlsplit(self.url).port).ping()

    async def use_async_grpc(self):
        import grpc

        await grpc.aio.insecure_channel(urlsplit(self.url).netloc).unary_unary("/a/b")(b"")

    def use_uvloop(self):
        uvloop.run(asyncio.sleep(0))

    async def use_web_socket(self):
        await websockets.connect(self.url.replace("http", "ws"))
