"""Its import uses a thread and a file, and leaves neither behind."""

import random
import threading
import uuid
from pathlib import Path

from case import Case

import golem

random.seed(7)
DRAWN_AT_IMPORT = uuid.uuid4()
Path("/workspace/cache").write_text(str(DRAWN_AT_IMPORT))
_warning = threading.Timer(5, print, ["This is taking a while."])
_warning.start()
_warning.cancel()


@golem.agent
class TidyImport(Case):
    def inherited(self):
        return DRAWN_AT_IMPORT, Path("/workspace/cache").read_text(), random.random()
