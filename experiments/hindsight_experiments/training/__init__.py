"""Sweeps that are kept in a folder: their settings, their checkpoints and the loop around them."""
