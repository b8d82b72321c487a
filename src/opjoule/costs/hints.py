kernel_hints = None  # MOVED: goes with the old compare
