"""The engineer's tools: the default model, replay, review, recommend and report."""
