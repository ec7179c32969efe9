"""What the commands return. Field names are the keys of the JSON output, so they are never changed."""
