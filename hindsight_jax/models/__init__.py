"""Ways to make an environment: from a function, from arrays, from a simulator, from another."""
