"""One SQLite file is the truth. The Chroma index beside it is a cache."""
