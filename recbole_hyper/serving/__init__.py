"""Using a trained model without the data that it came from."""
