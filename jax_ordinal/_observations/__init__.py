"""From users' input to the order that it holds."""
