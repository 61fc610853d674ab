"""Shows where RAM, flash and work go, and what verification found: in the terminal, as JSON and as HTML."""
