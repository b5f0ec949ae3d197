"""Files as people save them, read into pairs of texts."""
