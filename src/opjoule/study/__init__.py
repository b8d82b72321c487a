"""What each DVC stage does: params and paths in, files out."""
