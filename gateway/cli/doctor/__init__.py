"""The `doctor` command. It sends no mail, changes no mailbox, and shows a secret only by its length."""
