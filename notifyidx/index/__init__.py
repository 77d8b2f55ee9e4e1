"""The Xapian index: small segments, derived from the catalog. Docids never leave it."""
