"""Reading, writing and cutting .tflite files."""
