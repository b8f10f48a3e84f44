"""One module for each thing that a user asks for. `cli` holds their options, and imports them late."""
