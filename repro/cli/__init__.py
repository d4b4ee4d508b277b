"""The commands. Each reads its flags, calls the package and prints the result. The Makefile's targets call them.

A command imports what it needs when it runs, so that `repro --help` does not wait for pandas.
"""
