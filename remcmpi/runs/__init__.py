"""Joins the sampler to a store: start, resume and read a run of any model."""
