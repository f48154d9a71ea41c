"""Finding where a message mentions a slot or a value."""
