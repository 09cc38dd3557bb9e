"""One module per kind of data: its prediction, likelihood and gradient."""
