"""What each baseline would buy for a fixed policy: exactly where that fits a budget, else sampled."""
