"""The subcommands of `roomear asr`."""
