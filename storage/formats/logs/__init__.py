"""Raw logs: conversations with no labels, in whatever shape a helpdesk or a bot saved them."""
