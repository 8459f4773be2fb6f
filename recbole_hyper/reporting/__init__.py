"""Tables, figures and the HTML page, made from the files that runs leave."""
