# These are small projects for `autocuda discover` to read. Their tests are not ours.
collect_ignore_glob = ["*"]
