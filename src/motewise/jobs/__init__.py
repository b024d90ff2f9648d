"""Names that the first release documented in this place."""
