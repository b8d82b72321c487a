"""What each runtime does with a model: its kernels, their work, its memory and its refusals."""
