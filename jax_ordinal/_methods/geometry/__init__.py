"""Coordinates of constant curvature, fitted to any likelihood of the distances."""
