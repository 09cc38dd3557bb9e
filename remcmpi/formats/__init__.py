"""One module per file format: files to plain records, and back."""
