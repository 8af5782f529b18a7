"""An app on disk: its manifest, and the layers that are built from it."""
