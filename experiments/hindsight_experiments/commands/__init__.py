"""One module for each command, with a `run` that takes its options and gives a report."""
