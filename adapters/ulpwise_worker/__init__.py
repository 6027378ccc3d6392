"""Runs a Python subject for ulpwise. `src/subject/python` is the other end of its pipes."""
