"""Bayesian inference of biomolecular structure, by replica-exchange Monte Carlo over MPI."""
