"""`hindsight plot`: what to draw of stored sweeps, and how."""
