"""Home Assistant: readings from its hourly statistics, and the breakdown back into them."""
