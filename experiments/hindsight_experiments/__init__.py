"""Reproducible results, figures and the command line."""
