"""Finding mail: the server narrows, an order walks its matches newest first, and a sieve does what it cannot."""
