"""Free-energy profiles from force-spectroscopy traces."""
