name: reversed
tasks: null
reverse: true
