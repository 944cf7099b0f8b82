"""The PostgreSQL back end, which several machines can share. All but `address` needs the `postgres` extra."""
