"""The conformation of each particle in cryo-EM images."""
