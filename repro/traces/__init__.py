"""A campaign's folder of raw traces: its layout, and writing and reading it. See docs/traces.md."""
