"""The separate processes that parse what strangers wrote."""
