"""Pages that people review results on."""
