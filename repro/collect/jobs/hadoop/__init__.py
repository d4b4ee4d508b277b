"""Talk to Hadoop: its configuration, its commands, its job history, and a cluster on this machine."""
