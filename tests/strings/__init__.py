"""Tests of text, and the campaign of random regular expressions."""
