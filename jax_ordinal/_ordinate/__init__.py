"""Maps of the items: classical scaling, and non-metric scaling by Kruskal's stress."""
