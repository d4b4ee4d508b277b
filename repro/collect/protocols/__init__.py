"""Which runs each campaign makes. docs/measuring.md describes the protocols."""
