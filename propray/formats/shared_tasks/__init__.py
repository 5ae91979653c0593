"""Reads, writes and fetches the files of public shared tasks: PTC, NLP4IF and Jigsaw."""
