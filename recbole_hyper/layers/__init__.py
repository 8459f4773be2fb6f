"""Building blocks of the models. Nothing here knows RecBole."""
