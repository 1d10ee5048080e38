"""Partial orders: lists of pairs, each ranked on a scale of its own."""
