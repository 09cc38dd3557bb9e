"""Offline analysis of a run's folder. Needs no MPI."""
