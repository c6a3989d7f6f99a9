"""What the commands other than `run` and `check` do. The command line imports each only when it is used."""
