"""The `tag` command: cuts a corpus into shards once, then has the backend tag those that are missing."""
