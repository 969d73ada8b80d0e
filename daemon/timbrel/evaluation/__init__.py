"""Evaluation of recipes on labeled music, with the daemon's pipeline and ranking code."""
