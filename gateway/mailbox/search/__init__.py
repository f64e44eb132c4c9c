"""Finding mail. The server narrows a query to candidates, and the gateway checks each against what a reader is shown.

| Step | Files |
|---|---|
| What is asked | `syntax` parses text into the conditions of `query`; `resolve` fills in what the mailbox decides |
| Which messages may match | `criteria` writes IMAP search keys; `candidates` asks for them in the folders of `scope` |
| Which do | `matching` judges one of the `hits`, by `text`; `local_filter` and `in_files` download what that takes |
| In which order | `by_date`, with `newest` for a plain listing, and `cursor` |
| The answers | `find` (a page), `closest`, `every` (all matches), `groups`, `unanswered`, `waiting`, `thread` |
"""
