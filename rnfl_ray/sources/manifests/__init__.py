"""Manifests as people save them, and the label files that they name."""
