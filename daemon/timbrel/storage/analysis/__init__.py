"""Models, extractor results, and what is left to analyze."""
