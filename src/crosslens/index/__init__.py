"""Memory-mapped arrays that searches run on. All are derived from the store, so any may be deleted."""
