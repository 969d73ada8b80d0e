"""The vocabulary, tag models and tag scoring."""
