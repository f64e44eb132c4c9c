"""One file a format. Only worker processes import the formats' libraries."""
