"""The analyses that the papers' notebooks call."""
