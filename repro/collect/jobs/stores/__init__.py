"""The file systems that hold a job's input. Each is a subclass of `store.Store`."""
