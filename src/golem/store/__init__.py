"""Durable storage for oplogs and revisions."""
