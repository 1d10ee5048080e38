"""How far to trust a result: what the order shows, the verdict, and intervals."""
