"""From documents to model values."""
