"""A caller outside. It makes an agent's requests over REST, and retries them under their keys."""

import asyncio
import itertools
from datetime import UTC, datetime
from urllib.parse import quote

import msgspec

from golem.protocol import api
from golem.protocol.messaging import CallAgent, CancelCall, CloseStream, Queued, ReadStream
from golem.protocol.turns import Completed, Refusal, Returned, StreamPage
from simulation.programs import SECOND
from simulation.server import SCOPE

_ENV = f"/v1/apps/{SCOPE.app}/envs/{SCOPE.env}"
_PASSING_TROUBLE = ("UNAVAILABLE", "STORAGE_ERROR", "AGENT_STOPPED")


def _completed(value):
    return Completed(Returned(msgspec.json.encode(value)))


def _agent_path(agent_id):
    return f"{_ENV}/agents/{quote(agent_id, safe='')}"


class Client:
    def __init__(self, world, server, name):
        self._world, self._server, self.name = world, server, name
        self._keys = (f"{name}/{number}" for number in itertools.count())
        self.note = world.notes.append

    @property
    def now(self):
        return self._world.now

    async def sleep(self, nanoseconds):
        await asyncio.sleep(nanoseconds / SECOND)

    async def together(self, *coroutines):
        await asyncio.wait([self._world.spawn(coroutine) for coroutine in coroutines])

    async def _send(self, method, path, body=None, result=None):
        """Gives the result or a `Refusal`, and whether an earlier attempt may have had effect."""
        world, json = self._world, b"" if body is None else msgspec.json.encode(body)
        attempt = 0
        while True:
            await asyncio.sleep(world.latency("client") + min(attempt, 20) * 0.05)
            response = await self._server.request(method, path, json)
            if response is not None and not world.strikes("lost replies"):
                status, content = response
                if status < 300:
                    return result and msgspec.json.decode(content, type=result), attempt > 0
                error = msgspec.json.decode(content, type=api.ErrorBody)
                if error.code not in _PASSING_TROUBLE:
                    return Refusal(error.code, error.error), attempt > 0
            attempt += 1
            world.tally["client retries"] += 1

    async def _expect(self, method, path, body=None, result=None):
        answer, _ = await self._send(method, path, body, result)
        assert not isinstance(answer, Refusal), f"{method} {path} gave {answer}"
        return answer

    async def ask(self, request, patience=None):
        perform = {
            CallAgent: self._call,
            CancelCall: self._cancel,
            ReadStream: self._read,
            CloseStream: self._close,
        }[type(request)]
        try:
            async with asyncio.timeout(None if patience is None else patience / SECOND):
                return await perform(request)
        except TimeoutError:
            return None

    async def _call(self, call):
        key = next(self._keys)
        reply = await self._invoke(call, key)
        # A cached read is not journaled under its key, so it may be fresher when asked again.
        if call.method == "run" and self._world.chance.random() < 0.2:
            await asyncio.sleep(self._world.chance.choice((0, 0.05, 2)))
            again = await self._invoke(call, key)
            self._world.require(again == reply, "history", f"{key} gave {reply}, then {again}")
        return reply

    async def _invoke(self, call, key):
        when = datetime.fromtimestamp(call.not_before / SECOND, UTC) if call.not_before else None
        request = api.InvokeRequest(
            app_name=SCOPE.app,
            agent_type_name=call.target.agent_type,
            parameters=msgspec.json.decode(call.target.parameters_json),
            method_name=call.method,
            method_parameters=msgspec.json.decode(call.arguments_json),
            mode="await" if call.waits else "schedule",
            idempotency_key=key,
            schedule_at=when,
        )
        answer = await self._expect("POST", "/v1/agents/invoke-agent", request, api.InvokeResponse)
        if not call.waits:
            self._world.saw("accepted", key)
            return Queued(answer.agent_id, key)
        self._world.saw("result", bytes(answer.result))
        return Completed(Returned(bytes(answer.result)))

    async def _cancel(self, request):
        path = f"{_agent_path(request.agent_id)}/cancel-invocation"
        body = api.CancelRequest(idempotency_key=request.key)
        if changed := (await self._expect("POST", path, body, api.Changed)).changed:
            self._world.saw("withdrawn", request.key)
        return _completed(changed)

    async def _read(self, request):
        path = f"{_ENV}/streams/{request.stream}?offset={request.offset}"
        page = await self._expect("GET", path, result=api.StreamSlice)
        items = [(item.offset, bytes(item.value)) for item in page.items]
        for _, item in items:
            self._world.saw("item", item)
        return StreamPage(items, page.next_offset, page.ended)

    async def _close(self, request):
        await self._expect("DELETE", f"{_ENV}/streams/{request.stream}")
        return _completed(None)

    async def complete(self, opened, value, *, by_webhook):
        """Whether it won. None if it cannot tell, as the winner may be its own earlier attempt."""
        if by_webhook:
            answer, was_retried = await self._send("POST", opened.url, msgspec.Raw(value))
            assert answer is None or answer.code == "CONFLICT", answer
            has_won = answer is None
        else:
            path = f"{_ENV}/promises/{opened.id}/complete"
            body = api.CompleteRequest(value=msgspec.Raw(value))
            answer, was_retried = await self._send("POST", path, body, api.Changed)
            has_won = answer.changed
        if has_won:
            self._world.saw("answer", value)
        return None if was_retried and not has_won else has_won

    async def resume(self, agent_id):
        answer, _ = await self._send("POST", f"{_agent_path(agent_id)}/resume", {})
        assert answer is None or answer.code == "CONFLICT", answer

    async def open_outlet(self, *, is_result):
        stream = await self._expect("POST", f"{_ENV}/streams", result=api.NewStream)
        return _Upload(self._world, self._send, stream.id)


class _Upload:
    def __init__(self, world, send, stream):
        self._world, self._send, self.id = world, send, stream
        self._batches = itertools.count(1)

    async def _append(self, **fields):
        body = api.AppendRequest(batch=next(self._batches), **fields)
        answer, _ = await self._send("POST", f"{_ENV}/streams/{self.id}", body)
        assert answer is None or answer.code == "CANCELLED", answer
        return answer is None

    async def emit(self, items):
        if is_written := await self._append(items=[*map(msgspec.Raw, items)]):
            for item in items:
                self._world.saw("item", item)
        return is_written

    async def end(self):
        await self._append(end=True)
