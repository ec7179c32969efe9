"""The questions that the commands put to the engine."""
