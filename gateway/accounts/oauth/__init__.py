"""The gateway as an OAuth client: for configured accounts, and in `sso` for people who sign in.

The OAuth library is slow to import, so a running gateway loads it only when a server must be asked.
"""
