"""Its import waits for the network, with the module's lock held."""

import os
import urllib.request

_url, _question = os.environ["SLOW_IMPORT_URL"], os.environ["SLOW_IMPORT_QUESTION"]
ANSWER = urllib.request.urlopen(f"{_url}/ask", _question.encode()).read().decode()
