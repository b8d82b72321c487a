"""A task's data, from its source to the splits that networks are trained and tested on.

`acquire` fills data/ with archives, and `prepare` reads them by the task's format into splits.
Training imports only `tasks` and `splits`.
"""
