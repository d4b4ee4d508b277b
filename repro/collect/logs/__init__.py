"""Readers of the logs and recordings that other programs write. See docs/import.md."""
