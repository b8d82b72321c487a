"""From measurements to findings: pooling (from_*.py), statistics, and a file for each question."""
