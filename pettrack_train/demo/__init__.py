"""``pettrack demo``: the whole workflow at a small scale."""
