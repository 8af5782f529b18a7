"""Its import uses a thread and a file, and leaves neither behind."""

import os
import random
import threading
import uuid
from pathlib import Path

from case import Case

import golem

random.seed(7)
DRAWN_AT_IMPORT = uuid.uuid4()
Path("/workspace/cache").write_text(str(DRAWN_AT_IMPORT))
os.link("/workspace/cache", "/tmp/cache")
_warning = threading.Timer(5, print, ["This is taking a while."])
_warning.start()
_warning.cancel()


@golem.agent
class TidyImport(Case):
    def inherited(self):
        return DRAWN_AT_IMPORT, Path("/workspace/cache").read_text(), random.random()

    def write_through_link(self, text: str):
        Path("/tmp/cache").write_text(text)
        return Path("/workspace/cache").read_text()
