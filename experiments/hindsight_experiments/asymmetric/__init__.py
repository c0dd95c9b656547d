"""The experiments of Baisero and Amato (2022)."""
