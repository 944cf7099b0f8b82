"""The web page and the HTTP API: a thin caller of `Collection`."""
