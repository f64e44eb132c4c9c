"""Finding mail: the server narrows, its matches are walked newest first, and a local filter does the rest."""
