"""The gateway as an OAuth client: for configured accounts, and in `sso` for people who sign in.

The OAuth library is slow to import, so the modules that use it are imported only where they are needed.
"""
