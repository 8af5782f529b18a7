"""Loopback stand-ins for model APIs, an MCP server and an object store.

Every answer has fresh random words in it, so a request that was sent again would show.
"""

import hashlib
import json
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from support.web import fresh_word


class Said(NamedTuple):
    prompt: str
    """The text of the last message: the user's, or a tool's result."""
    text: str


def _event(data, name=None):
    return (f"event: {name}\n" if name else "").encode() + f"data: {json.dumps(data)}\n\n".encode()


def _named_events(events):
    return [_event(event, event["type"]) for event in events]


def _text_of(content):
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def _pieces(text):
    first, *rest = text.split(" ")
    return [first, *(f" {word}" for word in rest)]


def _arguments_for(schema):
    return json.dumps({name: fresh_word() for name in schema.get("properties", {})})


class Models:
    """Base URLs: `/v1` for OpenAI, and the root for Anthropic and Gemini (model `m`).

    Offered tools, an OpenAI model calls the first with a word for each parameter, then answers.
    """

    def __init__(self, web):
        self.said = []
        web.routes |= {
            "/v1/chat/completions": self._chat_completion,
            "/v1/responses": self._response,
            "/v1/messages": self._anthropic_message,
            "/v1/models/m:generateContent": self._gemini_content,
            "/v1/models/m:streamGenerateContent": self._gemini_content,
        }

    def answer_to(self, prompt):
        """Fails unless that was asked exactly once."""
        (text,) = [said.text for said in self.said if said.prompt == prompt]
        return text

    def _say(self, prompt):
        self.said.append(said := Said(prompt, " ".join(fresh_word() for _ in range(3))))
        return said.text

    def _chat_completion(self, exchange):
        request = json.loads(exchange.body)
        last = request["messages"][-1]
        if request.get("tools") and last["role"] != "tool":
            tool = request["tools"][0]["function"]
            function = {"name": tool["name"], "arguments": _arguments_for(tool["parameters"])}
            call = {"id": f"call_{fresh_word()}", "type": "function", "function": function}
            message, finish = {"content": None, "tool_calls": [call]}, "tool_calls"
            deltas = [{"tool_calls": [{"index": 0, **call}]}]
        else:
            message, finish = {"content": self._say(_text_of(last["content"]))}, "stop"
            deltas = [{"content": piece} for piece in _pieces(message["content"])]
        common = {"id": f"chatcmpl-{fresh_word()}", "created": 1, "model": request["model"]}
        if not request.get("stream"):
            choice = {"index": 0, "message": {"role": "assistant", **message}}
            usage = {"prompt_tokens": 1, "completion_tokens": 3, "total_tokens": 4}
            choices = [{**choice, "finish_reason": finish}]
            exchange.reply(
                {**common, "object": "chat.completion", "choices": choices, "usage": usage}
            )
            return
        deltas[0]["role"] = "assistant"
        choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
        choices.append({"index": 0, "delta": {}, "finish_reason": finish})
        chunks = [{**common, "object": "chat.completion.chunk", "choices": [c]} for c in choices]
        exchange.stream([*map(_event, chunks), b"data: [DONE]\n\n"])

    def _response(self, exchange):
        request = json.loads(exchange.body)
        given = request["input"]
        last = {"content": given} if isinstance(given, str) else given[-1]
        item = {"id": f"item_{fresh_word()}", "status": "completed"}
        if request.get("tools") and last.get("type") != "function_call_output":
            tool = request["tools"][0]
            item |= {"type": "function_call", "call_id": f"call_{fresh_word()}"}
            item |= {"name": tool["name"], "arguments": _arguments_for(tool["parameters"])}
            opening = [{"type": "response.output_item.added", "item": item}]
        else:
            text = self._say(_text_of(last.get("output") or last["content"]))
            part = {"type": "output_text", "text": text, "annotations": []}
            item |= {"type": "message", "role": "assistant", "content": [part]}
            place = {"item_id": item["id"], "content_index": 0}
            delta = {"type": "response.output_text.delta", "logprobs": [], **place}
            opening = [
                {"type": "response.output_item.added", "item": {**item, "content": []}},
                {"type": "response.content_part.added", "part": {**part, "text": ""}, **place},
                *({**delta, "delta": piece} for piece in _pieces(text)),
            ]
        response = {
            "id": f"resp_{fresh_word()}",
            "object": "response",
            "created_at": 1,
            "model": request["model"],
            "status": "completed",
            "output": [item],
            "parallel_tool_calls": False,
            "tool_choice": "auto",
            "tools": [],
        }
        if not request.get("stream"):
            exchange.reply(response)
            return
        begun = {**response, "status": "in_progress", "output": []}
        done = {"type": "response.output_item.done", "item": item}
        events = [
            {"type": "response.created", "response": begun},
            *({**event, "output_index": 0} for event in (*opening, done)),
            {"type": "response.completed", "response": response},
        ]
        exchange.stream(_named_events({**e, "sequence_number": n} for n, e in enumerate(events)))

    def _anthropic_message(self, exchange):
        request = json.loads(exchange.body)
        text = self._say(_text_of(request["messages"][-1]["content"]))
        message = {
            "id": f"msg_{fresh_word()}",
            "type": "message",
            "role": "assistant",
            "model": request["model"],
            "content": [{"type": "text", "text": text}],
            "stop_reason": "end_turn",
            "usage": {"input_tokens": 1, "output_tokens": 3},
        }
        if not request.get("stream"):
            exchange.reply(message)
            return
        empty = {"type": "text", "text": ""}
        deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(text)]
        ending = {"delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 3}}
        events = [
            {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}},
            {"type": "content_block_start", "index": 0, "content_block": empty},
            *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", **ending},
            {"type": "message_stop"},
        ]
        exchange.stream(_named_events(events))

    def _gemini_content(self, exchange):
        def candidates(text):
            return {"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}}]}

        text = self._say(_text_of(json.loads(exchange.body)["contents"][-1]["parts"]))
        if "stream" in exchange.path:
            exchange.stream([_event(candidates(piece)) for piece in _pieces(text)])
        else:
            exchange.reply(candidates(text))


class McpServer:
    """Streamable HTTP at `/mcp`, with one tool: `look_up(word)`."""

    _TOOL = {
        "name": "look_up",
        "inputSchema": {"type": "object", "properties": {"word": {"type": "string"}}},
    }

    def __init__(self, web):
        self.meanings = {}
        web.routes["/mcp"] = self._serve

    def _serve(self, exchange):
        if exchange.command != "POST":
            exchange.reply(b"", 200 if exchange.command == "DELETE" else 405)
            return
        request = json.loads(exchange.body)
        if "id" not in request:
            exchange.reply(b"", 202)
            return
        envelope = {"jsonrpc": "2.0", "id": request["id"]}
        match request["method"]:
            case "initialize":
                result = {
                    "protocolVersion": request["params"]["protocolVersion"],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "dictionary", "version": "1"},
                }
                exchange.reply({**envelope, "result": result}, mcp_session_id=fresh_word())
            case "tools/list":
                exchange.reply({**envelope, "result": {"tools": [self._TOOL]}})
            case "tools/call":
                meaning = self.meanings[request["params"]["arguments"]["word"]] = fresh_word()
                result = {"content": [{"type": "text", "text": meaning}]}
                exchange.stream([_event({**envelope, "result": result}, "message")])
            case _:
                exchange.reply({**envelope, "error": {"code": -32601, "message": "No such method"}})


class ObjectStore:
    """An S3-like bucket named `bucket`, addressed by path, that holds the given keys."""

    def __init__(self, web, *keys):
        self.objects, self.versions, self._parts = {}, {}, {}
        web.routes["/bucket"] = self._list
        web.routes |= {f"/bucket/{key}": self._serve for key in keys}

    def _list(self, exchange):
        keys = "".join(f"<Contents><Key>{key}</Key></Contents>" for key in sorted(self.objects))
        _reply_in_xml(exchange, "ListBucketResult", keys)

    def _serve(self, exchange):
        url = urlsplit(exchange.path)
        key, query = url.path.removeprefix("/bucket/"), parse_qs(url.query, keep_blank_values=True)
        body = _without_aws_chunks(exchange)
        if "uploads" in query:
            upload = f"<UploadId>{fresh_word()}</UploadId>"
            _reply_in_xml(exchange, "InitiateMultipartUploadResult", upload)
        elif "partNumber" in query:
            self._parts.setdefault(key, {})[int(query["partNumber"][0])] = body
            exchange.reply(b"", etag=f'"{hashlib.md5(body).hexdigest()}"')
        elif "uploadId" in query:
            self.objects[key] = b"".join(part for _, part in sorted(self._parts.pop(key).items()))
            _reply_in_xml(exchange, "CompleteMultipartUploadResult", f"<Key>{key}</Key>")
        elif exchange.command == "PUT":
            self.objects[key], self.versions[key] = body, fresh_word()
            exchange.reply(b"", x_amz_version_id=self.versions[key])
        elif key in self.objects:
            exchange.reply(self.objects[key], content_type="application/octet-stream")
        else:
            _reply_in_xml(exchange, "Error", "<Code>NoSuchKey</Code>", 404)


def _reply_in_xml(exchange, root, content, status=200):
    exchange.reply(f"<{root}>{content}</{root}>".encode(), status, "application/xml")


def _without_aws_chunks(exchange):
    """Over TLS, AWS clients frame an upload so that its checksum can follow it."""
    if "aws-chunked" not in exchange.headers.get("content-encoding", ""):
        return exchange.body
    content, rest = b"", exchange.body
    while True:
        line, _, rest = rest.partition(b"\r\n")
        if not (size := int(line, 16)):
            return content
        content, rest = content + rest[:size], rest[size + 2 :]
