// Atomic adds.
