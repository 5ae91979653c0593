"""Measures how right an output of `tag` is, from a stratified sample of rows that someone has answered."""
