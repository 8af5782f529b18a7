"""What the agents of the replay tests have in common."""

import asyncio
import secrets
import urllib.request
from urllib.parse import urlsplit


class Case:
    def __init__(self, name: str, url: str) -> None:
        self.name, self.url, self._token = name, url, secrets.token_hex()

    def token(self) -> str:
        return self._token

    def _question(self, text) -> bytes:
        return f"{self.name} {text}".encode()

    def _ask(self, text) -> str:
        with urllib.request.urlopen(f"{self.url}/ask", self._question(text)) as response:
            return response.read().decode()

    async def _ask_async(self, text, path="/ask") -> str:
        url, body = urlsplit(self.url), self._question(text)
        reader, writer = await asyncio.open_connection(
            url.hostname, url.port, ssl=url.scheme == "https"
        )
        try:
            writer.write(
                f"POST {path} HTTP/1.1\r\nHost: {url.netloc}\r\nConnection: close\r\n".encode()
                + b"Content-Length: %d\r\n\r\n%b" % (len(body), body)
            )
            return (await reader.read()).partition(b"\r\n\r\n")[2].decode()
        finally:
            writer.close()
