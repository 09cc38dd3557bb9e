"""Neural posterior estimation, for simulators whose likelihood cannot be computed."""
