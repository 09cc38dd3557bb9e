"""Replica-exchange HMC with Gibbs-sampled weights. Knows nothing of molecules, files or printing."""
