"""One file for each question, and strata.py, which holds the data that they are asked of."""
