"""Costs and decisions. Numbers and tables in and out: no files, processes, network or plots."""
