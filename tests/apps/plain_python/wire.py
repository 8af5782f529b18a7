import http.client
import socket
import ssl
import threading
import time
import urllib.request
from urllib.parse import urlsplit

from case import Case

import golem


@golem.agent
class Wire(Case):
    def urllib(self):
        return self._ask("question")

    async def streams(self):
        return await self._ask_async("question")

    def chunked_upload(self):
        request = urllib.request.Request(f"{self.url}/ask", iter([self._question(""), b"question"]))
        return urllib.request.urlopen(request).read().decode()

    def wrap_then_connect(self):
        url = urlsplit(self.url)
        connection = http.client.HTTPConnection(url.netloc)
        context = ssl.create_default_context()
        connection.sock = context.wrap_socket(socket.socket(), server_hostname=url.hostname)
        connection.sock.connect((url.hostname, url.port))
        connection.request("POST", "/ask", self._question("question"))
        return connection.getresponse().read().decode()

    def time_out(self, seconds: float):
        began = time.monotonic()
        try:
            urllib.request.urlopen(f"{self.url}/silent", timeout=seconds)
        except OSError as error:
            return type(getattr(error, "reason", error)).__name__, time.monotonic() - began

    def close_while_another_thread_reads(self):
        response, lines = urllib.request.urlopen(f"{self.url}/slow-body"), []
        reader = threading.Thread(target=lambda: lines.append(response.fp.readline().decode()))
        reader.start()
        response.close()
        reader.join()
        return lines
