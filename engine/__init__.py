"""Internal: the models, their evaluation and the jobs that train them."""
