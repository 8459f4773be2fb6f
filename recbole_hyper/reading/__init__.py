"""From users' files, frames and matrices to the data spine."""
