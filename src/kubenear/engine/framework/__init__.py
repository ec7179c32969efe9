"""All that a plugin is written against."""
