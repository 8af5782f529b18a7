"""Keeps unpacked, compiled packages between runs of pytest. Making them is most of a deploy."""

import os
import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path


class LayerCache:
    """Each entry is a folder with one layer and the server's marks for it. It never changes."""

    def __init__(self, cache: Path, layers: Path) -> None:
        self._cache, self._layers = cache, layers
        layers.mkdir(parents=True)
        for kept in cache.glob("[!.]*/*"):
            if not (link := layers / kept.name).exists():
                link.symlink_to(kept)

    def keep_all_but(self, changeable: Collection[str | None]) -> None:
        """Links files and moves none, since the server is using them."""
        for mark in self._layers.glob("*.compiled-*"):
            digest = mark.name.partition(".")[0]
            if digest in changeable or (self._layers / digest).is_symlink():
                continue
            with tempfile.TemporaryDirectory(dir=self._cache, prefix=".") as scratch:
                entry = Path(scratch, "entry")
                try:
                    shutil.copytree(self._layers / digest, entry / digest, copy_function=os.link)
                    (entry / mark.name).touch()
                    entry.rename(self._cache / digest)
                except OSError:
                    pass  # Another run was quicker, or this disk has no hard links.
