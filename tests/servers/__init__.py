"""Mail servers, and things to put in front of them. All listen on loopback only."""
