"""Joins a molecule and its restraints into a model to sample."""
