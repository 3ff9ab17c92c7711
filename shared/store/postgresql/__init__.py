"""Code that imports the PostgreSQL driver, which a run on SQLite does not load."""
