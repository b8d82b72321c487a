"""One file for each question. findings.py asks them all, and report/sections words each."""
