"""From a query to hits: candidates from each signal, filtered, fused and described."""
