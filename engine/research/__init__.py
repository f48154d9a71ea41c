"""The papers' experiments. The product never imports this package."""
