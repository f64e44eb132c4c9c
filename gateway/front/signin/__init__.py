"""Sign-in in the browser: the gateway as an OAuth 2.1 authorization server. `routes.py` lists the endpoints."""
