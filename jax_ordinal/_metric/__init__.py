"""Min-plus algebra, the nearest metric and classical scaling."""
