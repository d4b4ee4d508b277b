"""The places where a job can run. Each is a subclass of `engine.Engine`."""
