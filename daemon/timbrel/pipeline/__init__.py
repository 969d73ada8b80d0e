"""Audio analysis, from samples to a pooled vector: plugins, recipes, models and extractors."""
