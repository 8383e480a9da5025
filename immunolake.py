"""Immunolake."""
