"""Agents: each is a pure `init` and `step`, and a pytree of its numeric settings."""
