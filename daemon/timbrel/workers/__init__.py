"""The jobs that read audio files, and the worker processes that run them."""
