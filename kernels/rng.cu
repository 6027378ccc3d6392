// Random numbers.
