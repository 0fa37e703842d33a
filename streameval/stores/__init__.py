"""SQLite and Redis, and the format of what is kept in them."""
