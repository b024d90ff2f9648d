"""Finding the faulty and the needless sensors in a history."""
