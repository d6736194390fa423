"""Jobs that join several layers. Each command is one function here."""
