"""The networks of the neural agents, and their passes over whole episodes."""
