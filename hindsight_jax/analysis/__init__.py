"""What each baseline would buy on a model: exactly where that fits a budget, else sampled."""
