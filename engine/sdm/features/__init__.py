"""SDM's feature functions, one small function for each family."""
