"""The steps behind the Makefile's targets. Its variables come through the environment, never a shell."""
