"""The small things that every other folder may use."""
