"""Moving, flagging and erasing messages, and changing folders."""
