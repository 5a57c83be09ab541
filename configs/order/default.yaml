name: default
tasks: null  # as track.tasks lists them
reverse: false
